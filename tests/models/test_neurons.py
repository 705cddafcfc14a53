import pytest
import torch
import torchvision
from torch import nn

from fuzzlens.errors import ModelError
from fuzzlens.models.pixels import to_device
from tests.helpers import CPU, REFERENCE, classifier, noise_images, pixels

IMAGES = noise_images()


def neurons(model, images=IMAGES):
    return model.read(to_device(images, CPU)).neurons


def widths(model):
    return {layer.name: layer.width for layer in model.layers}


@pytest.mark.parametrize(
    ("name", "weighted", "deepxplore"),
    [("lenet1", 26, 52), ("lenet4", 116, 148), ("lenet5", 236, 268), (REFERENCE, 236, 268)],
)
def test_both_conventions_count_as_published(mnist, name, weighted, deepxplore):
    assert sum(widths(classifier(name, mnist.images, "weighted")).values()) == weighted
    assert sum(widths(classifier(name, mnist.images, "deepxplore")).values()) == deepxplore


@pytest.mark.parametrize("inplace", [False, True])
def test_a_neuron_is_a_channel_mean_that_no_later_operation_changes(inplace):
    net = nn.Sequential(
        nn.Conv2d(1, 4, 4), nn.ReLU(inplace), nn.Flatten(), nn.Linear(100, 5), nn.ReLU(inplace), nn.Linear(5, 3)
    )
    x = pixels(IMAGES)
    expected = torch.cat([net[0](x).mean((2, 3)), net[:4](x), net(x)], 1)
    assert (expected[:, 4:9] < 0).any()
    torch.testing.assert_close(neurons(classifier(net, IMAGES)), expected)


def test_functional_activations_are_read_and_named(mnist):
    model = classifier(REFERENCE, mnist.images, "deepxplore")
    assert list(widths(model)) == [
        "relu",
        "max_pool2d",
        "relu#2",
        "max_pool2d#2",
        "relu#3",
        "relu#4",
        "logits",
        "softmax",
    ]
    torch.testing.assert_close(neurons(model, mnist.images[:4])[:, -10:].sum(1), torch.ones(4))


def test_a_reused_module_is_a_layer_per_call():
    block = torchvision.models.resnet.Bottleneck(16, 4)
    net = nn.Sequential(nn.Conv2d(1, 16, 3), nn.Sequential(block), nn.Flatten(), nn.Linear(16 * 6 * 6, 3))
    found = widths(classifier(net, IMAGES, "deepxplore"))
    assert [found[f"1.0.relu{call}"] for call in ("", "#2", "#3")] == [4, 4, 16]


def test_transformer_layouts_give_channel_widths_and_silent_modules_stay_out():
    images = noise_images(2, (32, 32, 3))
    vit = widths(classifier(torchvision.models.VisionTransformer(32, 8, 1, 2, 12, 20, num_classes=3), images))
    assert list(vit.values()) == [12, 20, 12, 3]
    assert not any("out_proj" in name for name in vit)
    net = torchvision.models.ConvNeXt([torchvision.models.convnext.CNBlockConfig(6, None, 2)], num_classes=3)
    assert list(widths(classifier(net, images)).values()) == [6, 6, 24, 6, 6, 24, 6, 3]
    assert next(iter(widths(classifier(net, images, "deepxplore")).values())) == 24


@pytest.mark.parametrize("layers", ["weighted", "deepxplore"])
def test_no_hook_or_graph_outlives_a_pass_even_one_that_raises(layers):
    model = classifier(nn.Sequential(nn.Flatten(), nn.Linear(64, 3), nn.ReLU()), IMAGES, layers)
    assert not neurons(model).requires_grad
    with pytest.raises(RuntimeError):
        neurons(model, noise_images(2, (5, 5, 1)))
    assert not any(part._forward_hooks for part in model.network.module.modules())
    assert not any(part._forward_pre_hooks for part in model.network.module.modules())


def test_a_model_with_no_layer_says_why_it_has_no_neurons():
    with pytest.raises(ModelError, match=r"KMNC needs neurons.*no convolution or linear"):
        classifier(nn.Flatten(), IMAGES).require_neurons("KMNC")
