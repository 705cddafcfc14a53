"""Train the bundled MNIST models: `python -m benchmarks.train_mnist lenet1 lenet4 lenet5 mnist-referee auditor`.

The last epoch's weights are kept, so the test split selects nothing. An interrupted recipe continues from its
last epoch. The augmentation here is separate from the engine's mutators, so a fault in one cannot hide in the other.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

from benchmarks import auditor
from fuzzlens.data.mnist import read_mnist
from fuzzlens.models import architectures
from fuzzlens.paths import ASSETS, home

BATCH = 128


def _uniform(count: int, low: float, high: float) -> Tensor:
    return torch.empty(count).uniform_(low, high)


def _sometimes(chance: float, changed: Tensor, images: Tensor) -> Tensor:
    return torch.where(torch.rand(len(images), 1, 1, 1) < chance, changed, images)


def _warp(images: Tensor) -> Tensor:
    """Up to ±28° of rotation, ±25% of scale, ±0.3 of shear and ±14% of shift, weakened at random per image."""
    count = len(images)
    strength = torch.rand(count).sqrt()
    angle, zoom_x, zoom_y, shear, shift_x, shift_y = (
        strength * _uniform(count, -limit, limit) for limit in (math.radians(28), 0.25, 0.25, 0.3, 0.28, 0.28)
    )
    zoom_x, zoom_y = zoom_x.exp(), zoom_y.exp()
    rows = (zoom_x * angle.cos(), shear - angle.sin(), shift_x, angle.sin(), zoom_y * angle.cos(), shift_y)
    grid = F.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, align_corners=False)


def _augment(images: Tensor) -> Tensor:
    def amount(low: float, high: float) -> Tensor:
        return _uniform(len(images), low, high).view(-1, 1, 1, 1)

    x = _sometimes(0.85, _warp(images), images)
    x = _sometimes(0.3, x.lerp(F.avg_pool2d(x, 3, 1, 1), amount(0, 1)), x)
    x = _sometimes(0.4, x * amount(0.55, 1.3) + amount(-0.1, 0.15), x)
    x = _sometimes(0.3, x + amount(0, 0.15) * torch.randn_like(x), x)
    x = torch.where(torch.rand_like(x) < amount(-0.12, 0.03), torch.rand_like(x).round(), x)
    return x.clamp(0, 1)


def _attack(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Three steps of PGD from a random start, within an L∞ radius of up to 0.3."""
    radius = _uniform(len(images), 0.05, 0.3).view(-1, 1, 1, 1)
    x = (images + radius * (2 * torch.rand_like(images) - 1)).clamp(0, 1)
    network.eval()
    for _ in range(3):
        x.requires_grad_()
        (gradient,) = torch.autograd.grad(F.cross_entropy(network(x), labels), x)
        x = (x.detach() + 0.5 * radius * gradient.sign()).clamp(images - radius, images + radius).clamp(0, 1)
    network.train()
    return x


def _junk(images: Tensor) -> Tensor:
    """Images that show no digit: shuffled pixels, or flat grey with noise."""
    shuffled = images.flatten(1)[:, torch.randperm(28 * 28)].view_as(images)
    level, noise = torch.rand(2, len(images), 1, 1, 1) ** 3
    return _sometimes(0.3, shuffled, (level + 0.5 * noise * torch.randn_like(images)).clamp(0, 1))


def plain_loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(network(images), labels)


def augmented_loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(network(_augment(images)), labels)


def referee_loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Augmented digits, a third of them attacked, plus junk on which the referee must favour no class."""
    x, attacked = _augment(images), len(images) // 3
    x[:attacked] = _attack(network, _sometimes(0.5, images, x)[:attacked], labels[:attacked])
    junk = _junk(images[:4])
    targets = torch.cat([F.one_hot(labels, 10).float(), torch.full((len(junk), 10), 0.1)])
    return F.cross_entropy(network(torch.cat([x, junk])), targets)


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], nn.Module]
    loss: Callable[[nn.Module, Tensor, Tensor], Tensor]
    epochs: int
    rate: float


RECIPES = {
    "lenet1": Recipe(architectures.lenet1, plain_loss, 12, 1e-2),
    "lenet4": Recipe(architectures.lenet4, plain_loss, 12, 5e-3),
    "lenet5": Recipe(architectures.lenet5, plain_loss, 12, 5e-3),
    "mnist-referee": Recipe(architectures.mnist_referee, referee_loss, 24, 3e-3),
    "auditor": Recipe(auditor.auditor, augmented_loss, 14, 5e-3),
}


def _split(name: str) -> tuple[Tensor, Tensor]:
    images, labels = read_mnist(name)
    return torch.from_numpy(images).view(-1, 1, 28, 28) / 255, torch.from_numpy(labels)


@torch.no_grad()
def _accuracy(network: nn.Module, images: Tensor, labels: Tensor) -> float:
    network.eval()
    predictions = torch.cat([network(batch).argmax(1) for batch in images.split(500)])
    return (predictions == labels).float().mean().item()


def train(name: str, recipe: Recipe, checkpoint: Path) -> nn.Module:
    torch.manual_seed(0)
    (images, labels), test = _split("train"), _split("test")
    network = recipe.build().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    steps = math.ceil(len(images) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.rate, total_steps=recipe.epochs * steps)
    parts: tuple[Any, ...] = (network, optimiser, schedule)
    if checkpoint.exists():
        for part, state in zip(parts, torch.load(checkpoint, weights_only=True), strict=True):
            part.load_state_dict(state)
    for epoch in range(schedule.last_epoch // steps, recipe.epochs):
        torch.manual_seed(epoch + 1)
        network.train()
        for rows in torch.randperm(len(images)).split(BATCH):
            optimiser.zero_grad()
            recipe.loss(network, images[rows], labels[rows]).backward()
            optimiser.step()
            schedule.step()
        torch.save([part.state_dict() for part in parts], checkpoint)
        print(f"{name} epoch {epoch + 1}/{recipe.epochs}: test accuracy {_accuracy(network, *test):.2%}", flush=True)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=RECIPES)
    torch.set_num_threads(1)
    home().mkdir(parents=True, exist_ok=True)
    for name in parser.parse_args().names:
        checkpoint = home() / f"{name}.checkpoint"
        weights = train(name, RECIPES[name], checkpoint).state_dict()
        target = auditor.WEIGHTS if name == "auditor" else ASSETS / "models" / f"{name}.safetensors"
        save_file({key: value.contiguous() for key, value in weights.items()}, target)
        checkpoint.unlink()


if __name__ == "__main__":
    main()
