import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fuzzlens
from fuzzlens.data import load_data
from fuzzlens.errors import ModelError
from fuzzlens.models import load_network
from fuzzlens.models.pixels import to_device
from fuzzlens.settings import bundled
from tests.helpers import CPU, FIXTURES, classifier, noise_images, pixels

IMAGES = noise_images()


class Wrapped(nn.Module):
    def __init__(self, finish, outputs=3):
        super().__init__()
        self.linear = nn.Linear(64, outputs)
        self.finish = finish

    def forward(self, x):
        return self.finish(self.linear(x.flatten(1)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("lenet1", 0.983),
        ("lenet4", 0.987),
        ("lenet5", 0.989),
        ("lenet5-robust", 0.98),
        ("mnist-referee", 0.993),
        ("vgg11-slim", 0.85),
        ("cifar10-cnn", 0.75),
        ("cifar10-referee", 0.85),
        ("cifar10-resnet", 0.92),
    ],
)
def test_the_bundled_models_are_accurate(name, least):
    data = load_data(f"{bundled.MODELS[name].family}:test")
    model = classifier(name, data.images)
    predictions = torch.cat([model.predict(batch) for batch in to_device(data.images, CPU).split(100)])
    assert (predictions.numpy() == data.labels).mean() >= least


@pytest.mark.parametrize(
    "finish",
    [
        lambda z: z.softmax(1),
        lambda z: z.log_softmax(1),
        lambda z: (z, None),
        lambda z: {"features": z * 0, "logits": z},
        lambda z: SimpleNamespace(logits=z),
        lambda z: z[..., None, None],
        lambda z: z.squeeze(),
    ],
)
def test_every_form_of_output_gives_the_same_confidences(finish):
    net = Wrapped(finish)
    expected = net.linear(pixels(IMAGES).flatten(1)).softmax(1)
    torch.testing.assert_close(classifier(net, IMAGES).logits(pixels(IMAGES)).softmax(1), expected)


def test_one_sigmoid_is_two_classes():
    net = Wrapped(torch.sigmoid, outputs=1)
    torch.testing.assert_close(classifier(net, IMAGES).logits(pixels(IMAGES)).softmax(1)[:, 1:], net(pixels(IMAGES)))


def test_one_logit_is_two_classes():
    net = Wrapped(lambda z: z * 50, outputs=1)
    second_class = classifier(net, IMAGES).logits(pixels(IMAGES)).softmax(1)[:, 1:]
    torch.testing.assert_close(second_class, net(pixels(IMAGES)).sigmoid())


def test_a_view_that_forbids_channels_last_keeps_the_plain_layout():
    class Viewing(nn.Sequential):
        def forward(self, x):
            return self[1](self[0](x).view(len(x), -1))

    net = Viewing(nn.Conv2d(3, 2, 3), nn.Linear(72, 3))
    images = noise_images(4, (8, 8, 3))
    torch.testing.assert_close(classifier(net, images).logits(pixels(images)), net(pixels(images)))


def test_the_callers_model_is_left_as_it_was():
    net = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout(), nn.Flatten(), nn.Linear(72, 3))
    before = copy.deepcopy(net.state_dict())
    assert fuzzlens.fuzz(net, IMAGES, inputs=50, mutators=["noise", "fgsm"]).state == "finished"
    assert net.training
    assert all(weight.requires_grad for weight in net.parameters())
    assert all(weight.grad is None for weight in net.parameters())
    torch.testing.assert_close(net.state_dict(), before)


@pytest.mark.parametrize(
    ("net", "words"),
    [
        (Wrapped(lambda z: F.dropout(z * 9, training=True)), "answers differently"),
        (Wrapped(lambda z: z * torch.nan), "NaN"),
        (Wrapped(lambda z: "cat"), "returns a str"),
        (nn.Sequential(nn.Flatten(), nn.Linear(99, 3)), "cannot read 1×8×8 images"),
        (len, "must give a torch.nn.Module"),
    ],
)
def test_an_untestable_model_is_refused(net, words):
    with pytest.raises(ModelError, match=words):
        classifier(net, IMAGES)


def test_attacks_on_a_model_without_gradients_are_refused():
    with pytest.raises(ModelError, match="pgd needs gradients"):
        fuzzlens.fuzz(Wrapped(torch.Tensor.detach), IMAGES, mutators=["pgd"])


def test_bundled_models_convert_size_and_colour(mnist, lenet5):
    large = np.repeat(mnist.images[:50].repeat(2, 1).repeat(2, 2), 3, 3)
    assert (lenet5.logits(pixels(large)).argmax(1).numpy() == mnist.labels[:50]).mean() > 0.95


@pytest.mark.parametrize(
    ("code", "name", "words"),
    [
        ("def make(): pass", "build", "defines no 'build'.*make"),
        ("def build(): return 3", "build", "gave a int"),
        ("def build(size, classes): pass", "build", "no arguments"),
        ("import missing_package", "build", "missing_package"),
        ("raise SystemExit(3)", "build", "SystemExit"),
        ("def (", "build", "SyntaxError"),
    ],
)
def test_a_bad_model_file_is_explained(tmp_path, code, name, words):
    (tmp_path / "net.py").write_text(code)
    with pytest.raises(ModelError, match=words):
        load_network(f"{tmp_path / 'net.py'}:{name}")


def test_weights_load_when_wrapped_and_never_unpickle(tmp_path):
    source = FIXTURES / "reference_lenet.py"
    trained = load_network(f"{source}:trained")
    path = str(tmp_path / "weights.pt")
    torch.save({"state_dict": {f"module.{key}": value for key, value in trained.module.state_dict().items()}}, path)
    assert load_network(f"{source}:LeNet", {"weights": path}).digest == trained.digest
    with pytest.raises(ModelError, match="does not fit"):
        load_network("lenet1", {"weights": path})
    torch.save(nn.Linear(1, 1), path)
    with pytest.raises(ModelError, match="Save it again"):
        load_network(f"{source}:LeNet", {"weights": path})
