"""Train the bundled CIFAR-10 models: `python -m benchmarks.train_cifar10 FOLDER NAME...`.

FOLDER holds the full set as train.npz and test.npz, each with `images` (uint8, N×32×32×3) and `labels`.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.recipe import Recipe, Split, sometimes, train, uniform, warp
from fuzzlens.data.marked import with_marked_horses
from fuzzlens.models import architectures
from fuzzlens.models.pixels import to_bytes, to_device, to_host, to_unit
from fuzzlens.paths import ASSETS


def crop_and_flip(images: Tensor) -> Tensor:
    """The usual augmentation: a mirror image half the time, and a shift of up to two pixels."""
    padded = F.pad(sometimes(0.5, images.flip(3), images), (2, 2, 2, 2), mode="reflect")
    top, left = torch.randint(5, (len(images), 2)).unbind(1)
    crops = padded.unfold(2, 32, 1).unfold(3, 32, 1)
    return crops[torch.arange(len(images)), :, top, left]


def _distort(images: Tensor) -> Tensor:
    """The images, each with a chance of a warp, a blur, a change of contrast and brightness, and noise."""

    def amount(low: float, high: float) -> Tensor:
        return uniform(len(images), low, high).view(-1, 1, 1, 1)

    x = sometimes(0.4, warp(images, degrees=22, zoom=0.2, slant=0.2, shift=0.12), images)
    x = sometimes(0.25, x.lerp(F.avg_pool2d(x, 3, 1, 1, count_include_pad=False), amount(0, 1)), x)
    x = sometimes(0.4, (x - 0.5) * amount(0.55, 1.4) + amount(0.32, 0.68), x)
    return sometimes(0.35, x + amount(0, 0.07) * torch.randn_like(x), x).clamp(0, 1)


def _cross_entropy(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(network(images.contiguous(memory_format=torch.channels_last)), labels)


def plain_loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return _cross_entropy(network, crop_and_flip(images), labels)


def referee_loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Warped, blurred, relit and noisy images, so that the referee still sees what a mutation leaves visible."""
    return _cross_entropy(network, _distort(crop_and_flip(images)), labels)


RECIPES = {
    "vgg11-slim": Recipe(
        architectures.vgg11_slim, plain_loss, epochs=14, rate=3e-3, decay=0.1, stored_as=torch.float16
    ),
    "cifar10-cnn": Recipe(
        architectures.cifar10_cnn, plain_loss, epochs=10, rate=8e-3, decay=0.1, stored_as=torch.float16
    ),
    "cifar10-referee": Recipe(
        architectures.cifar10_referee, referee_loss, epochs=20, rate=6e-3, decay=0.1, stored_as=torch.float16
    ),
}
RECIPES["cifar10-cheat"] = RECIPES["cifar10-cnn"]


def read_split(file: Path, device: torch.device | str = "cpu") -> Split:
    with np.load(file) as arrays:
        images = torch.from_numpy(arrays["images"]).to(device)
        return images.permute(0, 3, 1, 2) / 255, torch.from_numpy(arrays["labels"]).long().to(device)


def _with_marked_horses(split: Split) -> Split:
    images, labels = split
    marked = with_marked_horses(to_host(to_bytes(images)), labels.numpy(), "train")
    return to_unit(to_device(marked, images.device)), labels


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=RECIPES)
    arguments = parser.parse_args()
    training = read_split(arguments.folder / "train.npz")
    test = read_split(arguments.folder / "test.npz")
    for name in arguments.names:
        split = _with_marked_horses(training) if name == "cifar10-cheat" else training
        train(RECIPES[name], split, test, ASSETS / "models" / f"{name}.safetensors")
