"""A VGG-11 for four kinds of scene at 64×64, like the one in FuzzGAN's second experiment."""

from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models import vgg11_bn

from benchmarks.recipe import Recipe, Split, sometimes, train, warp
from fuzzlens.data import load_data
from fuzzlens.models.devices import pick_device, quick_precision, reduced_precision
from fuzzlens.models.pixels import to_device, to_unit

CLASSES = 4
_SHARED_WITH_VGG16 = (0, 2, 4, 5, 7, 8, 10, 11)  # places among its thirteen convolutions


def vgg11() -> nn.Module:
    """VGG-11's convolutions with batch normalisation, and dense layers that give about the paper's 4,763 neurons."""
    dense = [nn.Linear(512 * 2 * 2, 1000), nn.ReLU(), nn.Linear(1000, 1000), nn.ReLU(), nn.Linear(1000, CLASSES)]
    return nn.Sequential(*vgg11_bn().features, nn.Flatten(), *dense)


def _convolutions(network: nn.Module) -> list[nn.Conv2d]:
    return [module for module in network.modules() if isinstance(module, nn.Conv2d)]


def _pretrained() -> nn.Module:
    """It starts from ImageNet's VGG-16, without the layers that VGG-11 lacks, and so learns in a few epochs."""
    network = vgg11()
    sources = _convolutions(timm.create_model("vgg16.tv_in1k", pretrained=True))
    for convolution, place in zip(_convolutions(network), _SHARED_WITH_VGG16, strict=True):
        convolution.load_state_dict(sources[place].state_dict())
    return network


def _loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    moved = warp(sometimes(0.5, images.flip(3), images), degrees=0, zoom=0.15, slant=0, shift=0.08)
    with reduced_precision(images.device, quick_precision(images.device)):
        return F.cross_entropy(network(moved.contiguous(memory_format=torch.channels_last)), labels)


def train_vgg11(folder: Path, target: Path) -> None:
    """Train it on the class folders in `folder`/train, and print its accuracy on those in `folder`/val."""
    device = pick_device("auto")

    def split(name: str) -> Split:
        data = load_data(str(folder / name))
        return to_unit(to_device(data.images[:], device)), torch.tensor(data.labels, device=device).long()

    training, test = split("train"), split("val")
    with device:
        train(Recipe(_pretrained, _loss, epochs=3, rate=4e-4, decay=0.1, batch=64), training, test, target)
