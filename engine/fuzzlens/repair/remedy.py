"""The remedy for some weaknesses as a transform, for a repair and for a user's own training loop."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

from fuzzlens.data.levels import OVERSHOOT
from fuzzlens.errors import DataError, SettingsError
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.settings.mutators import MutatorSettings

Logits = Callable[[Tensor], Tensor]
"""A function from `[batch, C, H, W]` floats in [0, 1] to `[batch, classes]` logits."""

_COST_SAMPLE = 256


class Remedy:
    """A transform that changes an image with one of some mutators, at a random strength.

    It takes a PIL image, or a `[C, H, W]` or `[batch, C, H, W]` tensor of bytes or of floats in [0, 1], and gives back
    the same kind. A severity depends on the image's size, so put it after resizing, and before normalisation.
    Its random choices follow `torch.manual_seed`, so each worker of a `DataLoader` makes different ones.

    Args:
        mutators: each is spelt as on the command line, such as `fog:severity=1..4`.
        share: the chance that an image is changed. The others stay clean, so that the model does not forget those.
    """

    def __init__(self, mutators: str | Iterable[str | MutatorSettings], share: float = 0.5) -> None:
        spellings = [mutators] if isinstance(mutators, str) else mutators
        self.settings = [MutatorSettings.parse(spelling) for spelling in spellings]
        if not self.settings:
            raise SettingsError("A remedy needs at least one mutator, such as 'fog:severity=1..4'.")
        if not 0 <= share <= 1:
            raise SettingsError(f"Cannot use share = {share!r}: it must be between 0 and 1.")
        self.share = share
        self._mutators = [build_mutator(settings, "reflect") for settings in self.settings]

    def __repr__(self) -> str:
        return f"Remedy({[settings.spelling for settings in self.settings]}, share={self.share:g})"

    def __call__(self, images: Any) -> Any:
        if isinstance(images, Image.Image):
            if images.mode not in ("L", "RGB"):
                raise DataError(f"A remedy cannot change an image of mode {images.mode}. Convert it to RGB or L.")
            return to_pil_image(self(pil_to_tensor(images)))
        _require_pixels(images)
        if images.ndim == 3:
            return self(images[None])[0]

        def change(chosen: Tensor, rows: Tensor, rng: np.random.Generator) -> Tensor:
            return self._draw(chosen, Target(torch.zeros_like(rows), _refuse_attack, _refuse_attack), rng)

        return self._on_a_share(images, change)

    def hardest(self, model: Logits, images: Tensor, labels: Tensor, draws: int = 2) -> Tensor:
        """The batch, in which each image that is changed is the one of several draws that has the highest loss.

        Args:
            model: a module or a function that takes floats in [0, 1], so it must do its own normalisation.
                A module is in evaluation mode for these passes, and is then put back as it was.
            images: `[batch, C, H, W]` bytes, or floats in [0, 1], on the model's device.
            labels: `[batch]` class numbers.
        """
        _require_pixels(images)
        if images.ndim != 4 or labels.shape != images.shape[:1]:
            shapes = f"images of shape {tuple(images.shape)} and labels of shape {tuple(labels.shape)}"
            raise DataError(f"Cannot use {shapes}. Give a batch of images, and one class number for each.")
        if draws < 1:
            raise SettingsError(f"Cannot use draws = {draws!r}: it must be at least 1.")

        def change(chosen: Tensor, rows: Tensor, rng: np.random.Generator) -> Tensor:
            return self.draw_hardest(model, chosen, labels[rows], draws, rng)

        parts = list(model.modules()) if isinstance(model, nn.Module) else []
        training_parts = [part for part in parts if part.training]
        for part in training_parts:
            part.training = False
        try:
            return self._on_a_share(images, change)
        finally:
            for part in training_parts:
                part.training = True

    def _on_a_share(self, images: Tensor, change: Callable[[Tensor, Tensor, np.random.Generator], Tensor]) -> Tensor:
        """A copy of the batch, in which `change` has had some of the images as bytes, with their row numbers."""
        rng = np.random.default_rng(int(torch.randint(2**62, (), device="cpu")))
        rows = torch.from_numpy(np.flatnonzero(rng.random(len(images)) < self.share)).to(images.device)
        result = images.clone()
        if len(rows) == 0:
            return result
        if images.dtype == torch.uint8:
            result[rows] = change(images[rows], rows, rng)
        else:
            result[rows] = to_unit(change(to_bytes(images[rows].float()), rows, rng)).to(images.dtype)
        return result

    def _draw(self, images: Tensor, target: Target, rng: np.random.Generator) -> Tensor:
        """Every one of the uint8 `[batch, C, H, W]` images changed once, by a random one of the mutators."""
        choices = rng.integers(len(self._mutators), size=len(images))
        changed = torch.empty_like(images)
        for number in np.unique(choices).tolist():
            mutator = self._mutators[number]
            rows = torch.from_numpy(np.flatnonzero(choices == number)).to(images.device)
            own_target = replace(target, labels=target.labels[rows])
            changed[rows] = mutator.mutate(images[rows], mutator.draw(len(rows), rng), own_target).images
        return changed

    def draw_hardest(
        self, model: Logits, images: Tensor, labels: Tensor, draws: int, rng: np.random.Generator
    ) -> Tensor:
        """For every one of the uint8 `[batch, C, H, W]` images, the one of several draws that has the highest loss."""
        target = Target(labels, lambda pixels, labels: _loss_gradient(model, pixels, labels), model)
        if draws == 1:
            return self._draw(images, target, rng)
        candidates = [self._draw(images, target, rng) for _ in range(draws)]
        with torch.no_grad():
            losses = [F.cross_entropy(model(to_unit(candidate)), labels, reduction="none") for candidate in candidates]
        winners = torch.stack(losses).argmax(dim=0)
        return torch.stack(candidates)[winners, torch.arange(len(images), device=images.device)]

    def passes(self, draws: int) -> float:
        """What `draw_hardest` costs for one image on average, in passes of the model."""
        rng = np.random.default_rng(0)
        attack_passes = np.mean([mutator.passes(mutator.draw(_COST_SAMPLE, rng)) for mutator in self._mutators])
        choosing_passes = draws if draws > 1 else 0
        return float(draws * attack_passes + choosing_passes)


def _require_pixels(images: Any) -> None:
    if not isinstance(images, Tensor):
        raise DataError(f"A remedy cannot change a {type(images).__name__}. Give a PIL image or a tensor.")
    if images.ndim not in (3, 4) or images.shape[-3] not in (1, 3):
        raise DataError(
            f"Cannot change images of shape {tuple(images.shape)}. Give C×H×W or N×C×H×W, with 1 or 3 channels."
        )
    if images.dtype == torch.uint8 or images.numel() == 0:
        return
    if not images.is_floating_point():
        raise DataError(f"A remedy cannot change images of {images.dtype}. Give uint8, or floats from 0 to 1.")
    low, high = (float(value) for value in images.detach().aminmax())
    if not -OVERSHOOT <= low <= high <= 1 + OVERSHOOT:
        raise DataError(
            f"A remedy takes floats from 0 to 1, and these run from {low:.3g} to {high:.3g}. "
            "Put it after ToTensor, and before Normalize."
        )


def _loss_gradient(model: Logits, pixels: Tensor, labels: Tensor) -> Tensor:
    with torch.enable_grad():
        pixels = pixels.detach().requires_grad_()
        loss = F.cross_entropy(model(pixels.clone()), labels, reduction="sum")  # the model may overwrite its input
        (gradient,) = torch.autograd.grad(loss, pixels)
    return gradient.contiguous()


def _refuse_attack(*_: Tensor) -> NoReturn:
    raise SettingsError("An attack needs the model. Call remedy.hardest(model, images, labels) instead.")
