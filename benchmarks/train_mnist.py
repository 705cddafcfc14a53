"""Train the bundled MNIST models, or the auditor: `python -m benchmarks.train_mnist NAME...`."""

import argparse

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks import auditor
from benchmarks.recipe import Recipe, sometimes, train, uniform, warp
from fuzzlens.data import load_data
from fuzzlens.models import architectures
from fuzzlens.paths import ASSETS


def _augment(images: Tensor) -> Tensor:
    """The images, each with a chance of a warp, a blur, a change of contrast and brightness, noise and speckles."""

    def amount(low: float, high: float) -> Tensor:
        return uniform(len(images), low, high).view(-1, 1, 1, 1)

    x = sometimes(0.85, warp(images, degrees=28, zoom=0.25, slant=0.3, shift=0.14), images)
    x = sometimes(0.3, x.lerp(F.avg_pool2d(x, 3, 1, 1), amount(0, 1)), x)
    x = sometimes(0.4, x * amount(0.55, 1.3) + amount(-0.1, 0.15), x)
    x = sometimes(0.3, x + amount(0, 0.15) * torch.randn_like(x), x)
    x = torch.where(torch.rand_like(x) < amount(-0.12, 0.03), torch.rand_like(x).round(), x)
    return x.clamp(0, 1)


def _attack(network: nn.Module, images: Tensor, labels: Tensor, steps: int = 3, largest: float = 0.3) -> Tensor:
    """PGD from a random start, within an L∞ radius of 0.05 up to `largest`."""
    radius = uniform(len(images), 0.05, largest).view(-1, 1, 1, 1)
    stride = 1.5 / steps * radius
    x = (images + radius * (2 * torch.rand_like(images) - 1)).clamp(0, 1)
    network.eval()
    for _ in range(steps):
        x.requires_grad_()
        (gradient,) = torch.autograd.grad(F.cross_entropy(network(x), labels), x)
        x = (x.detach() + stride * gradient.sign()).clamp(images - radius, images + radius).clamp(0, 1)
    network.train()
    return x


def _junk(images: Tensor) -> Tensor:
    """Images that show no digit: shuffled pixels, or flat grey with noise."""
    shuffled = images.flatten(1)[:, torch.randperm(28 * 28)].view_as(images)
    level, noise = torch.rand(2, len(images), 1, 1, 1) ** 3
    return sometimes(0.3, shuffled, (level + 0.5 * noise * torch.randn_like(images)).clamp(0, 1))


def plain_loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(network(images), labels)


def augmented_loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(network(_augment(images)), labels)


def adversarial_loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Madry et al.'s training. The weaker attacks in each batch let so small a network begin to learn."""
    return F.cross_entropy(network(_attack(network, images, labels, steps=6, largest=0.36)), labels)


def referee_loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Augmented digits, a third of them attacked, plus junk on which the referee must favour no class."""
    x = _augment(images)
    attacked = len(images) // 3
    x[:attacked] = _attack(network, sometimes(0.5, images, x)[:attacked], labels[:attacked])
    junk = _junk(images[:4])
    targets = torch.cat([F.one_hot(labels, 10).float(), torch.full((len(junk), 10), 0.1)])
    return F.cross_entropy(network(torch.cat([x, junk])), targets)


RECIPES = {
    "lenet1": Recipe(architectures.lenet1, plain_loss, epochs=12, rate=1e-2),
    "lenet4": Recipe(architectures.lenet4, plain_loss, epochs=12, rate=5e-3),
    "lenet5": Recipe(architectures.lenet5, plain_loss, epochs=12, rate=5e-3),
    "lenet5-robust": Recipe(architectures.lenet5, adversarial_loss, epochs=12, rate=3e-3, stored_as=torch.float16),
    "mnist-referee": Recipe(architectures.mnist_referee, referee_loss, epochs=24, rate=3e-3),
    "auditor": Recipe(auditor.auditor, augmented_loss, epochs=14, rate=5e-3),
}


def _split(name: str) -> tuple[Tensor, Tensor]:
    data = load_data(f"mnist:{name}")
    return torch.tensor(data.images[:]).view(-1, 1, 28, 28) / 255, torch.tensor(data.labels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=RECIPES)
    for name in parser.parse_args().names:
        target = auditor.WEIGHTS if name == "auditor" else ASSETS / "models" / f"{name}.safetensors"
        train(RECIPES[name], _split("train"), _split("test"), target)
