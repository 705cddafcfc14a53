"""How far images are from their references, and whether that is allowed."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.settings.constraints import (
    AlphaBetaSettings,
    ConstraintSettings,
    L2Settings,
    LinfSettings,
    UnconstrainedSettings,
)

_SLACK = 1e-4  # of a grey level: 0.2 · 255 must be 51 and not a hair more or less


@dataclass(frozen=True)
class Distances:
    """Three distances for each image of a batch, in grey levels."""

    l0: Tensor  # how many values changed
    linf: Tensor  # the largest change
    l2: Tensor  # the Euclidean length of the change

    @classmethod
    def between(cls, images: Tensor, references: Tensor) -> "Distances":
        """The distances between two uint8 batches of the same shape."""
        change = images.flatten(1).float().sub_(references.flatten(1)).abs_()
        linf = change.amax(1)
        l2 = torch.linalg.vector_norm(change, dim=1)
        l0 = change.clamp_max_(1).sum(1)  # last, because it overwrites the change
        return cls(l0, linf, l2)


def _changes(images: Tensor, references: Tensor) -> Tensor:
    """How far each value has moved, as uint8 `[batch, values]`, which takes a quarter of the memory of floats."""
    return torch.maximum(images, references).sub_(torch.minimum(images, references)).flatten(1)


def _count_nonzero(changes: Tensor) -> Tensor:
    """How many values have moved in each row, as floats. It overwrites `changes`."""
    fits_int16 = changes.shape[1] <= torch.iinfo(torch.int16).max  # a CPU adds those up much faster
    return changes.clamp_max_(1).sum(1, dtype=torch.int16 if fits_int16 else torch.float32).float()


def satisfies(constraint: ConstraintSettings, images: Tensor, references: Tensor) -> Tensor:
    """Whether each uint8 image is close enough to its reference, as bool `[batch]`."""
    if isinstance(constraint, UnconstrainedSettings):
        return torch.ones(len(images), dtype=torch.bool, device=images.device)
    match constraint:
        case AlphaBetaSettings(alpha=alpha, beta=beta):
            changes = _changes(images, references)
            slight_changes = changes.amax(1).float() < beta * 255 - _SLACK
            few_changes = _count_nonzero(changes) < alpha * images.shape[1:].numel()
            return few_changes | slight_changes
        case LinfSettings(eps=eps):
            return _changes(images, references).amax(1).float() <= eps * 255 + _SLACK
        case L2Settings(radius=radius):
            return Distances.between(images, references).l2 <= radius * 255 + _SLACK
    raise SettingsError(
        f"FuzzLens cannot check the constraint {constraint.name!r}.",
        Fix("use alpha-beta, linf, l2 or none", "constraint"),
    )
