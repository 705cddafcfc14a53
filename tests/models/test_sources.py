import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file
from torch import nn

import fuzzlens
from fuzzlens.data import load_data
from fuzzlens.errors import ModelError
from fuzzlens.models import Classifier, Network, load_network
from fuzzlens.models.forward import ForwardPass
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.neurons import NeuronReader
from fuzzlens.models.pixels import to_device
from fuzzlens.models.trials import frame_for
from fuzzlens.paths import ASSETS
from tests.helpers import CPU, REFERENCE, classifier, encoded, noise_images, pixels, write_files

META = torch.device("meta")


class Net(nn.Module):
    def __init__(self, classes=3, colours=3):
        super().__init__()
        self.conv = nn.Conv2d(colours, 4, 3)
        self.norm = nn.BatchNorm2d(4)
        self.fc = nn.Linear(4, classes)

    def forward(self, x):
        return self.fc(self.norm(self.conv(x)).mean((2, 3)))


def prefixed(state, prefix):
    return {prefix + key: value for key, value in state.items()}


def loaded_from(path):
    return ModelSpec("net", {"weights": str(path)}, in_memory=Network("net", Net())).load_network()


def state_loaded_from(path):
    return loaded_from(path).module.state_dict()


WAYS = {
    "plain": lambda state: state,
    "DataParallel": lambda state: {"state_dict": prefixed(state, "module."), "epoch": 3},
    "under net": lambda state: {"net": prefixed(state, "module."), "optimizer": {"state": {}}},
    "compiled": lambda state: {"model_state_dict": prefixed(state, "_orig_mod.module.")},
    "Lightning": lambda state: {"state_dict": prefixed(state, "model.") | {"loss.weight": torch.ones(3)}},
    "any key": lambda state: {"best": state, "accuracy": 0.9},
    "half": lambda state: {key: value.half() for key, value in state.items()},
    "bfloat": lambda state: {key: value.bfloat16() for key, value in state.items()},
    "dropout in the head": lambda state: {key.replace("fc.", "fc.1."): value for key, value in state.items()},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("classes", "colours"), [(3, 3), (7, 1)])
def test_a_checkpoint_loads_however_it_was_saved(tmp_path, way, classes, colours):
    state = Net(classes, colours).state_dict()
    torch.save(WAYS[way](state), tmp_path / "w.ckpt")
    torch.testing.assert_close(state_loaded_from(tmp_path / "w.ckpt"), state, atol=4e-3, rtol=0)


def test_safetensors_a_file_from_before_pytorch_1_6_and_one_from_a_gpu_load(tmp_path, monkeypatch):
    state = Net().state_dict()
    save_file(state, tmp_path / "a.bin")
    torch.save(state, tmp_path / "b.pth", _use_new_zipfile_serialization=False)
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
        torch.save({"model": state, "class_to_idx": {"b": 1, "a": 0, "c": 2}}, tmp_path / "c.pt")
    assert b"cuda:1" in (tmp_path / "c.pt").read_bytes()
    for name in ("a.bin", "b.pth", "c.pt"):
        torch.testing.assert_close(state_loaded_from(tmp_path / name), state)
    assert loaded_from(tmp_path / "c.pt").classes == ("a", "b", "c")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (Net(), "Save it again"),
        ({"a": Net().state_dict(), "b": Net().state_dict()}, "Cannot tell where"),
        ({**Net().state_dict(), "conv.weight": torch.ones(4, 3, 5, 5)}, r"conv.weight is \(4, 3, 5, 5\)"),
        ({**Net().state_dict(), "extra": torch.ones(1)}, r"too many \(extra\)"),
        (Net().conv.state_dict(), r"lacks 8 tensors \(conv.weight"),
    ],
)
def test_a_checkpoint_that_holds_code_or_does_not_fit_is_refused(tmp_path, content, words):
    torch.save(content, tmp_path / "w.pt")
    with pytest.raises(ModelError, match=words):
        state_loaded_from(tmp_path / "w.pt")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("timm:resnt18", "Try resnet18"),
        ("torchvision:vgg17", "vgg1"),
        ("timm:resnet18.x", "a1_in1k"),
        ("w.pth", "--weights"),
    ],
)
def test_an_unknown_model_gets_suggestions(source, words):
    with pytest.raises(ModelError, match=words):
        load_network(source)


def assert_reads_as_published(network, theirs, transform):
    """On real photographs, by the publisher's own preprocessing."""
    data = frame_for(network, load_data("photos:sample"))
    ours = Classifier(network, data.images, CPU, "weighted").read(to_device(data.images[:], CPU)).logits
    photographs = [Image.open(path).convert("RGB") for path in sorted((ASSETS / "photos").glob("*/*"))]
    with torch.no_grad():
        expected = theirs.eval()(torch.stack(list(map(transform, photographs))))
    torch.testing.assert_close(ours, expected, atol=0.01 * expected.std().item(), rtol=0)
    return ours


@pytest.mark.slow
def test_timms_resnet18_comes_with_its_preprocessing_and_names():
    try:
        network = load_network("timm:resnet18.a1_in1k")
    except ModelError as error:
        if "Cannot get the pretrained" in str(error):
            pytest.skip(str(error))
        raise
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network.module))
    logits = assert_reads_as_published(network, network.module, transform)
    assert network.classes[logits[1].argmax()] == "n07920052 espresso"


def test_torchvisions_weights_come_from_its_cache_with_their_preprocessing(tmp_path, monkeypatch):
    weights = torchvision.models.SqueezeNet1_1_Weights.DEFAULT
    theirs = torchvision.models.squeezenet1_1()
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(theirs.state_dict(), tmp_path / "hub/checkpoints" / weights.url.rpartition("/")[2])
    network = load_network("torchvision:squeezenet1_1")
    assert_reads_as_published(network, theirs, weights.transforms())
    assert network.classes[9] == "ostrich"


def vgg_with_four_classes(name, folder):
    """It is built on the meta device, where its 130 million weights have shapes and take no memory."""
    with torch.device("meta"):
        shapes = torchvision.models.get_model(name, num_classes=4).state_dict()
    torch.save({key: torch.tensor(1e-4).expand(value.shape) for key, value in shapes.items()}, folder / "w.pt")
    with torch.device("meta"):
        return load_network(f"torchvision:{name}", {"weights": str(folder / "w.pt"), "size": "32"})


@pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
@pytest.mark.parametrize(
    ("name", "layers", "neurons"), [("vgg11", 11, 10948), ("vgg16", 16, 12420), ("vgg19", 19, 13700)]
)
def test_the_vggs_take_a_checkpoint_with_four_classes(tmp_path, name, layers, neurons):
    network = vgg_with_four_classes(name, tmp_path)
    reader = NeuronReader(network.module, "weighted")
    reading = ForwardPass(network, META).read(torch.empty(1, 3, 32, 32, device=META), reader)
    assert reading.logits.shape == (1, 4)
    assert reading.neurons.shape == (1, neurons)
    assert len(reader.layers) == layers
    assert network.classes == ()


def test_a_hubs_architecture_answers_as_its_checkpoint_did(tmp_path):
    theirs = torchvision.models.squeezenet1_1(num_classes=4).eval()
    torch.save(theirs.state_dict(), tmp_path / "w.pt")
    options = {"weights": str(tmp_path / "w.pt"), "size": "32", "normalise": "none"}
    images = noise_images(2, (32, 32, 3))
    model = ModelSpec("torchvision:squeezenet1_1", options, convention="weighted").open(images, CPU)
    assert model.classes == 4
    torch.testing.assert_close(model.read(to_device(images, CPU)).logits, theirs(pixels(images)))


@pytest.fixture
def mixed_digits(tmp_path, mnist):
    """A folder of digits in several modes and sizes."""
    files = {}
    for number, (mode, side) in enumerate([("L", 28), ("RGB", 56), ("RGBA", 90), ("P", 41)] * 3):
        digit = Image.fromarray(mnist.images[number, ..., 0]).resize((side, side)).convert(mode)
        files[f"{mnist.labels[number]}/{number}.png"] = encoded(digit)
    return write_files(tmp_path / "d", files)


def test_a_grey_model_takes_a_folder_of_any_modes_and_sizes_in_batches_of_one(mixed_digits):
    health = fuzzlens.check("lenet5", mixed_digits, batch_size=1)
    assert health.accuracy >= 0.9
    assert health.views[0].image.shape == (28, 28, 1)
    assert health.shape == (28, 28, 1)


def test_a_model_of_unknown_size_gets_one_that_it_can_read_with_a_note(mixed_digits):
    health = fuzzlens.check(REFERENCE, mixed_digits, batch_size=1)
    assert health.accuracy >= 0.9
    assert health.views[0].image.shape[2] == 1
    assert "resized to" in health.notes[0]


def test_normalisation_and_size_are_applied_inside_the_wrapper():
    net = Net().eval()
    images = noise_images(4, (8, 8, 3))
    expected = net(torchvision.transforms.Normalize((0.1, 0.2, 0.3), 0.5)(pixels(images)))
    labels = expected.argmax(1).numpy()
    result = fuzzlens.measure(nn.DataParallel(net), images, labels, normalise="0.1,0.2,0.3/0.5", size=8)
    assert result.accuracy == 1
    model = Classifier(Network("n", net, normalisation=((0.1, 0.2, 0.3), (0.5,))), images, CPU, None)
    torch.testing.assert_close(model.logits(pixels(images)), expected)


def test_layers_can_be_picked(mnist, lenet5):
    picked = Classifier(load_network("lenet5"), mnist.images, CPU, "weighted", ["fc?", "conv2"])
    images = to_device(mnist.images[:4], CPU)
    torch.testing.assert_close(picked.read(images).neurons, lenet5.read(images).neurons[:, 6:])
    assert len(picked.incoming_weights()) == 230
    with pytest.raises(ModelError, match="No layer matches 'conv3'"):
        fuzzlens.measure("lenet5", mnist.images[:4], only_layers="conv3")


@pytest.mark.parametrize("layers", ["weighted", "deepxplore"])
@pytest.mark.parametrize("maker", ["torchvision", "timm"])
def test_swins_neurons_are_its_channels_whatever_the_batch(maker, layers):
    if maker == "timm":
        net = timm.models.SwinTransformer(
            32, 4, num_classes=3, embed_dim=6, depths=(2, 1), num_heads=(1, 2), window_size=4
        )
    else:
        net = torchvision.models.SwinTransformer([4, 4], 6, [2, 1], [1, 2], [4, 4], num_classes=3)
    images = noise_images(3, (32, 32, 3))
    model = classifier(net, images, layers)
    assert {layer.width for layer in model.layers} <= {3, 6, 12, 18, 24, 36, 48}
    together = model.read(to_device(images, CPU)).neurons
    alone = model.read(to_device(images[2:], CPU)).neurons
    torch.testing.assert_close(together[2:], alone, atol=1e-4, rtol=0)


def test_any_second_model_can_referee_with_its_own_weights_and_size(tmp_path):
    (tmp_path / "net.py").write_text("from tests.fixtures.reference_lenet import LeNet")
    own = {"referee": f"{tmp_path}/net.py:LeNet", "seeds": 100, "inputs": 800, "device": "cpu"}
    weights = str(ASSETS.parent / "tests/fixtures/reference_lenet.safetensors")
    trained = fuzzlens.fuzz("lenet1", "mnist:test", **own, referee_weights=weights)
    blank = fuzzlens.fuzz("lenet1", "mnist:test", **own)
    assert trained.summary["confirmed"] > 0
    assert blank.summary["confirmed"] == 0
