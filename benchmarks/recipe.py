"""The training loop and augmentations that the bundled classifiers share.

The last epoch's weights are kept, so the test split selects nothing. An interrupted recipe continues from its
last epoch. The augmentation here is separate from the engine's mutators, so a fault in one cannot hide in the other.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

from fuzzlens.paths import home

Split = tuple[Tensor, Tensor]  # images `[count, channels, height, width]` in [0, 1], and their labels


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], nn.Module]
    loss: Callable[[nn.Module, Tensor, Tensor], Tensor]
    epochs: int
    rate: float
    decay: float = 0.02
    batch: int = 128
    stored_as: torch.dtype = torch.float32


def uniform(count: int, low: float, high: float) -> Tensor:
    return torch.empty(count).uniform_(low, high)


def sometimes(chance: float, changed: Tensor, images: Tensor) -> Tensor:
    """Each of the images, replaced by its changed version with this chance."""
    return torch.where(torch.rand(len(images), 1, 1, 1) < chance, changed, images)


def warp(images: Tensor, degrees: float, zoom: float, slant: float, shift: float) -> Tensor:
    """Rotate, scale, shear and shift by up to these amounts either way, weakened at random per image."""
    count = len(images)
    strength = torch.rand(count).sqrt()

    def draw(limit: float) -> Tensor:
        return strength * uniform(count, -limit, limit)

    angle = draw(math.radians(degrees))
    zoom_x = draw(zoom).exp()
    zoom_y = draw(zoom).exp()
    shear = draw(slant)
    shift_x = draw(2 * shift)  # the grid runs from −1 to 1, so a whole side is 2
    shift_y = draw(2 * shift)
    first_row = torch.stack([zoom_x * angle.cos(), shear - angle.sin(), shift_x], 1)
    second_row = torch.stack([angle.sin(), zoom_y * angle.cos(), shift_y], 1)
    grid = F.affine_grid(torch.stack([first_row, second_row], 1), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, align_corners=False)


@torch.no_grad()
def _accuracy(network: nn.Module, images: Tensor, labels: Tensor) -> float:
    network.eval()
    predictions = torch.cat([network(batch).argmax(1) for batch in images.split(250)])
    return (predictions == labels).float().mean().item()


def train(recipe: Recipe, split: Split, test: Split, target: Path) -> None:
    """Follow the recipe on one thread of the default device, and write the weights to `target`."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    images, labels = split
    network = recipe.build().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=recipe.decay)
    steps_per_epoch = math.ceil(len(images) / recipe.batch)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.rate, total_steps=recipe.epochs * steps_per_epoch)
    parts: tuple[Any, ...] = (network, optimiser, schedule)
    home().mkdir(parents=True, exist_ok=True)
    checkpoint = home() / f"{target.stem}.checkpoint"
    if checkpoint.exists():
        for part, state in zip(parts, torch.load(checkpoint, weights_only=True), strict=True):
            part.load_state_dict(state)
    epochs_done = schedule.last_epoch // steps_per_epoch  # the schedule calls each step an epoch
    for epoch in range(epochs_done, recipe.epochs):
        torch.manual_seed(epoch + 1)
        network.train()
        for rows in torch.randperm(len(images)).split(recipe.batch):
            optimiser.zero_grad()
            recipe.loss(network, images[rows], labels[rows]).backward()
            optimiser.step()
            schedule.step()
        torch.save([part.state_dict() for part in parts], checkpoint)
        print(f"{target.stem} epoch {epoch + 1}/{recipe.epochs}: {_accuracy(network, *test):.2%} right", flush=True)
    weights = network.to("cpu", recipe.stored_as).state_dict()
    save_file({key: value.contiguous() for key, value in weights.items()}, target)
    checkpoint.unlink()
