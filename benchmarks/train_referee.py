"""Train the default CIFAR-10 referee: `python -m benchmarks.train_referee FOLDER`, as for `train_cifar10`.

It learns the class of images under mild changes, and to be unsure of pictures that show none: blurs, noise, and what
half-trained generators draw. It starts from timm's ResNet-18, which it downloads.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.recipe import Recipe, Split, sometimes, train, uniform, warp
from benchmarks.train_cifar10 import crop_and_flip, read_split
from fuzzlens.gan import sampling
from fuzzlens.gan.image_spec import ImageSpec
from fuzzlens.gan.learning import Learning, RealImages
from fuzzlens.models import architectures
from fuzzlens.models.devices import pick_device, reduced_precision
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.paths import ASSETS

_WEAK_STEPS = 800
_STEPS_BETWEEN_DRAWS = 100
_DRAWN_EACH_TIME = 2000
_RUINED = 8  # in each batch
_WEAKLY_DRAWN = 4
_UNSURE_WEIGHT = 0.1


def _amount(images: Tensor, low: float, high: float) -> Tensor:
    return uniform(len(images), low, high).view(-1, 1, 1, 1)


def _blur(images: Tensor, low: float, high: float) -> Tensor:
    """A Gaussian blur with a standard deviation between these, in pixels."""
    places = torch.arange(images.shape[-1])
    weights = (-0.5 * ((places[:, None] - places) / _amount(images, low, high)) ** 2).softmax(3)
    return weights @ images @ weights.mT


def _clouds(images: Tensor, channels: int, cells: int) -> Tensor:
    """Smooth noise of about unit size, which varies over so many cells across an image."""
    return F.interpolate(torch.randn(len(images), channels, cells, cells), images.shape[2:], mode="bilinear")


def _distort(images: Tensor) -> Tensor:
    """The images, each with a chance of several changes that leave its class plain."""
    x = sometimes(0.2, warp(images, degrees=22, zoom=0.2, slant=0.2, shift=0.12), images)
    x = sometimes(0.05, F.interpolate(F.interpolate(x, 22, mode="area"), 32), x)
    x = sometimes(0.15, _blur(x, 0.3, 1.0), x)
    x = sometimes(0.2, x.lerp(x.mean(1, keepdim=True), _amount(x, -0.8, 0.9)), x)
    x = sometimes(0.3, (x - 0.5) * _amount(x, 0.35, 1.4) + _amount(x, 0.32, 0.68), x)
    x = sometimes(0.15, x + _amount(x, 0, 0.3) * _clouds(x, 1, 5), x)
    x = sometimes(0.15, x.masked_fill(_clouds(x, 1, 4) > 0.8, 0.5), x)
    x = sometimes(0.06, x.where(torch.rand_like(x) > _amount(x, 0, 0.05), torch.rand_like(x).round()), x)
    return sometimes(0.2, x + _amount(x, 0, 0.08) * torch.randn_like(x), x).clamp(0, 1)


def _ruin(images: Tensor) -> Tensor:
    """The images blurred, drowned in noise or melted into one another, until they show no class."""
    blurred = _blur(images, 2.5, 8)
    noisy = _blur(images, 0.3, 4) + _amount(images, 0.4, 1.2) * torch.randn_like(images)
    blend = _blur(images.lerp(images.roll(1, 0), _amount(images, 0, 0.5)), 0.3, 1.5)
    grid = F.affine_grid(torch.eye(2, 3).expand(len(images), 2, 3), list(images.shape), align_corners=False)
    flow = 0.55 * _clouds(images, 2, 6).permute(0, 2, 3, 1)
    melted = F.grid_sample(blend, grid + flow, padding_mode="reflection", align_corners=False)
    return sometimes(0.5, melted, sometimes(0.65, blurred, noisy)).clamp(0, 1)


def weak_pictures(split: Split) -> Tensor:
    """What small networks draw at several points of a short training, as uint8 images."""
    images, labels = split
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    learning = Learning(ImageSpec(32, 32, 3, classes=10), RealImages(to_bytes(images), labels.cpu().numpy()))
    pictures = []
    for step in range(_WEAK_STEPS):
        learning.step(rng, step, _WEAK_STEPS)
        if (step + 1) % _STEPS_BETWEEN_DRAWS == 0:
            drawn, _ = sampling.draw_any(learning.generator, rng.integers(10, size=_DRAWN_EACH_TIME), rng)
            pictures.append(drawn)
    return torch.cat(pictures)


def loss(weak: Tensor, network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy with the labels, and with even odds on pictures that show no class (Hendrycks et al.)."""
    weakly_drawn = to_unit(weak[torch.randint(len(weak), (_WEAKLY_DRAWN,))])
    classless = torch.cat([_ruin(images[:_RUINED]), weakly_drawn])
    batch = torch.cat([_distort(crop_and_flip(images)), classless])
    with reduced_precision(images.device, "bfloat16"):
        logits = network(batch.contiguous(memory_format=torch.channels_last)).float()
    of_images, of_classless = logits.split([len(images), len(classless)])
    return F.cross_entropy(of_images, labels) - _UNSURE_WEIGHT * of_classless.log_softmax(1).mean()


def pretrained() -> nn.Module:
    """The referee's network with ImageNet's weights. Its layers come in ResNet-18's own order."""
    network = architectures.cifar10_resnet()
    names = list(network.state_dict())[:-2]  # the last layer is new
    weights = timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict().values()
    network.load_state_dict(dict(zip(names, weights, strict=False)), strict=False)
    return network


def main(folder: Path, target: Path) -> None:
    device = pick_device("auto")
    training = read_split(folder / "train.npz", device)
    test = read_split(folder / "test.npz", device)
    recipe = Recipe(
        pretrained,
        partial(loss, weak_pictures(training)),
        epochs=11,
        rate=3e-3,
        decay=0.05,
        stored_as=torch.float16,
    )
    with device:
        train(recipe, training, test, target)


if __name__ == "__main__":
    main(Path(sys.argv[1]), ASSETS / "models" / "cifar10-resnet.safetensors")
