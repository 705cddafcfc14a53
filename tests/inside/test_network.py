"""The network view's maps, stages and culprits, against plain hooks on the same modules."""

import base64
import copy
import json

import numpy as np
import pytest
import timm
import torch
from torch import nn

from fuzzlens.data import load_data
from fuzzlens.inside.culprits import TracedPair
from fuzzlens.inside.exemplars import Exemplars
from fuzzlens.inside.scene import WHITE, Naming, lone_scene, pair_scene
from fuzzlens.inside.stages import MAX_STAGES, fold
from fuzzlens.inside.tracing import Edit, trace
from fuzzlens.models.pixels import to_bytes, to_host
from tests.helpers import classifier, mutate, noise_images, pixels

NO_NAMES = Naming((), None)


def hooked(model, image, replace=None):
    """The logits, and each convolution's and linear layer's output. `replace` may change the output of one."""
    module = copy.deepcopy(model.network.module)
    outputs = {}

    def keep(name, output):
        outputs[name] = replace(name, output.clone()) if replace else output.clone()
        return outputs[name].clone()

    for name, part in module.named_modules():
        if isinstance(part, nn.Conv2d | nn.Linear):
            part.register_forward_hook(lambda part, inputs, output, name=name: keep(name, output))
    return module(pixels(image[None]))[0], outputs


def small_vit():
    torch.manual_seed(0)
    return timm.create_model("vit_tiny_patch16_224", img_size=(48, 64), depth=4, num_classes=5, reg_tokens=2)


@pytest.fixture(scope="module")
def attacked(lenet5, mnist):
    """Pairs of a digit and an attacked copy that LeNet-5 misreads."""
    seeds = mnist.images[:16]
    changed = to_host(to_bytes(mutate("pgd:eps=0.2:step=0.05", pixels(seeds), lenet5, torch.tensor(mnist.labels[:16]))))
    pairs = [TracedPair(lenet5, seed, image) for seed, image in zip(seeds, changed, strict=True)]
    return [pair for pair in pairs if pair.changed.prediction != pair.expected]


@pytest.mark.parametrize("name", ["lenet1", "lenet4", "lenet5", "lenet5-robust", "vgg11-slim", "resnet"])
def test_the_maps_equal_those_of_a_plain_hook(name):
    images = load_data("mnist:test" if "lenet" in name else "cifar10:test").images[:3]
    model = classifier(timm.create_model("resnet18", num_classes=10) if name == "resnet" else name, images)
    _, outputs = hooked(model, images[0])
    for traced in (trace(model, images[0]), TracedPair(model, images[0], images[1]).seed):
        assert [layer.name for layer in model.layers] == list(outputs)
        for index, output in enumerate(outputs.values()):
            expected = output[0] if output.ndim == 4 else output[0, :, None, None]
            torch.testing.assert_close(traced.map_of(index), expected, atol=1e-4, rtol=1e-4)


def test_a_transformers_tokens_are_laid_out_as_the_image():
    images = noise_images(3, (48, 64, 3))
    model = classifier(small_vit(), images)
    _, outputs = hooked(model, images[0])
    index = list(outputs).index("blocks.1.mlp.fc1")
    patches = outputs["blocks.1.mlp.fc1"][0, 3:]  # after the class token and two registers
    torch.testing.assert_close(trace(model, images[0]).map_of(index), patches.T.reshape(-1, 3, 4), atol=1e-4, rtol=0)
    stages = lone_scene(model, images[0], NO_NAMES)["stages"]
    assert [stage["title"] for stage in stages] == ["patch_embed.proj – blocks.0", "blocks.1–2", "blocks.3"]


def test_the_drawn_maps_are_the_hooks_up_to_a_scale(lenet5, attacked):
    pair = attacked[0]
    layer = pair_scene(pair, NO_NAMES)["layers"][1]
    drawn = {name: np.frombuffer(base64.b64decode(text), "<i2").reshape(16, -1) for name, text in layer["maps"].items()}
    both = np.hstack([drawn["seed"], drawn["changed"]]) / WHITE
    real = torch.cat(
        [hooked(lenet5, traced.image)[1]["conv2"][0].flatten(1) for traced in (pair.seed, pair.changed)], 1
    )
    for row, channel in zip(both, layer["channels"], strict=True):
        assert np.corrcoef(row, real[channel])[0, 1] > 0.9999  # so the seed and the finding share their scale


@pytest.mark.parametrize(
    ("name", "titles"),
    [
        ("resnet18", ["conv1", "layer1", "layer2", "layer3", "layer4"]),
        ("efficientnet_b0", None),
        pytest.param("swin_tiny_patch4_window7_224", None, marks=pytest.mark.slow),
    ],
)
def test_a_deep_model_is_folded_into_stages_that_hold_every_layer(name, titles):
    images = noise_images(3, (64, 64, 3))
    size = {"img_size": 64} if "swin" in name else {}
    model = classifier(timm.create_model(name, num_classes=4, **size), images)
    scene = pair_scene(TracedPair(model, images[0], images[1]), NO_NAMES)
    json.dumps(scene, allow_nan=False)
    assert len(scene["stages"]) <= MAX_STAGES
    assert [layer for stage in scene["stages"] for layer in stage["layers"]] == list(range(len(model.layers) - 1))
    assert titles in (None, [stage["title"] for stage in scene["stages"]])


def test_layers_of_unknown_size_are_still_folded():
    stages = fold([f"blocks.{block}.fc{number}" for block in range(12) for number in (1, 2)], [(1, 1)] * 24)
    assert [stage.title for stage in stages] == ["blocks.0–3", "blocks.4–7", "blocks.8–11"]


def test_the_named_neurons_bring_the_label_back_and_one_fewer_do_not(lenet5, attacked):
    assert len(attacked) >= 10
    for pair in attacked:
        culprits = pair.culprits()
        name = lenet5.layers[culprits.layer].name
        _, of_seed = hooked(lenet5, pair.seed.image)

        def answer(channels, pair=pair, name=name, of_seed=of_seed):
            def restore(layer, output):
                if layer == name:
                    output[:, channels] = of_seed[name][:, channels]
                return output

            return int(hooked(lenet5, pair.changed.image, restore)[0].argmax())

        assert name != "fc3"
        assert answer(culprits.channels) == pair.expected
        assert answer(culprits.channels[:-1]) != pair.expected


def test_three_times_as_many_random_neurons_mostly_do_not(lenet5, attacked):
    rng = np.random.default_rng(0)
    mended = []
    for pair in attacked:
        culprits = pair.culprits()
        drawn = rng.permutation(lenet5.layers[culprits.layer].width)[: 3 * len(culprits.channels) - 1]
        mended.append(pair.is_mended_by(culprits.layer, drawn.tolist()))
    assert np.mean(mended) < 0.5


def test_each_proof_shows_the_models_own_answer(lenet5, attacked):
    pair = attacked[0]
    scene = pair_scene(pair, Naming((), pair.expected))
    layer, channels = scene["culprits"].values()

    def silence(name, output):
        return output.index_fill(1, torch.tensor(channels), 0) if name == lenet5.layers[layer].name else output

    silenced = hooked(lenet5, pair.changed.image, silence)[0].softmax(0)
    first = {name: answers[0] for name, answers in scene["answers"].items()}
    assert (first["silenced"]["name"], first["silenced"]["share"]) == (
        str(int(silenced.argmax())),
        pytest.approx(float(silenced.max()), abs=1e-4),
    )
    assert [first[name]["tone"] for name in ("seed", "changed", "restored")] == ["right", "wrong", "right"]
    assert scene["layers"][layer]["channels"][: len(channels)] == channels


def test_where_the_answer_holds_no_neuron_is_blamed(lenet5, mnist):
    seed = mnist.images[:1][0]
    assert "culprits" not in pair_scene(TracedPair(lenet5, seed, seed // 10 * 9), NO_NAMES)


@pytest.mark.parametrize("layers", ["weighted", "deepxplore"])
def test_an_edit_reaches_the_answer_and_leaves_the_model_as_it_was(layers):
    images = noise_images(3)
    module = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(144, 3))
    model = classifier(module, images, layers)
    before = trace(model, images[0]).reading.logits
    torch.testing.assert_close(trace(model, images[0], Edit(0, [0, 1, 2, 3])).reading.logits[0], module[3].bias.data)
    assert torch.equal(trace(model, images[0]).reading.logits, before)
    assert 0 in TracedPair(model, images[0], images[1]).seed.gradients


class Detached(nn.Sequential):
    def forward(self, x):
        return super().forward(x).detach()


def test_a_model_with_no_gradient_still_has_its_culprits(lenet5, attacked, mnist):
    model = classifier(Detached(*lenet5.network.module), mnist.images)
    pair = TracedPair(model, attacked[0].seed.image, attacked[0].changed.image)
    culprits = pair.culprits()
    assert not pair.seed.gradients
    assert pair.is_mended_by(culprits.layer, culprits.channels)


class Squeezing(nn.Sequential):
    def forward(self, x):
        return self[1](self[0](x).mean((2, 3), keepdim=True).squeeze())


def test_a_model_that_squeezes_a_lone_image_is_traced_whole():
    images = noise_images(3)
    model = classifier(Squeezing(nn.Conv2d(1, 4, 3), nn.Linear(4, 3)), images)
    together = model.probe(pixels(images)).neurons
    torch.testing.assert_close(trace(model, images[0]).reading.neurons[0], together[0])
    assert [layer["name"] for layer in lone_scene(model, images[0], NO_NAMES)["layers"]] == ["0"]


def test_the_patches_show_what_a_filter_looks_for():
    edges = nn.Conv2d(1, 2, 3, padding=1, bias=False)
    edges.weight.data = torch.tensor([[-1.0, 0, 1]]).expand(2, 1, 3, 3).clone()  # dark on the left, bright on the right
    images = np.full((20, 24, 24, 1), 100, np.uint8)
    for number, image in enumerate(images):
        image[4 + number % 9 :][:5, 6 + number // 2 :][:, :5] = 255
    exemplars = Exemplars(classifier(nn.Sequential(edges, nn.Flatten(), nn.Linear(1152, 3)), images), images)
    for most, sign in ((True, 1), (False, -1)):
        for patch in exemplars.patches(0, 0, most=most):
            assert patch.shape == (5, 5, 1)
            assert sign * (int(patch[2, 3, 0]) - int(patch[2, 1, 0])) == 155
