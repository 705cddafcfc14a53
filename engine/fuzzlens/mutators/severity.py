"""One way to apply anything that has a severity: a condition, a graded warp, or a user's mutator."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor

from fuzzlens.errors import SettingsError
from fuzzlens.mutators.base import Mutator, Target, build_mutator
from fuzzlens.mutators.noise import KEYS, chances
from fuzzlens.settings.condition_tables import UnevenConditionSettings
from fuzzlens.settings.conditions import graded_mutator, require_severities
from fuzzlens.settings.transforms import WarpSettings


def apply_condition(
    name: str,
    images: Tensor,
    severities: float | Sequence[float] | np.ndarray,
    keys: int | Sequence[int] | np.ndarray,
    fill: str = "black",
    tables: str = "rising",
) -> Tensor:
    """The uint8 `[batch, C, H, W]` images under the condition `name`, on the same device.

    `severities`, from 0 to 5, and `keys`, any whole numbers, are on the host, with one for each image or one for all.
    An image's result depends on nothing but the image, its severity and its key, which picks the noise and the
    direction. `fill` is for warps, and `choose_fill` gives the one that suits the data. `tables` is for the
    conditions that have that setting.
    """
    settings_class = graded_mutator(name)
    severities = np.broadcast_to(np.asarray(severities, float), len(images))
    require_severities(severities)
    if len(images) == 0:
        return images.clone()
    keys = np.broadcast_to(np.asarray(keys) % KEYS, len(images)).astype(np.int64)
    is_uneven = issubclass(settings_class, UnevenConditionSettings)
    mutator = build_mutator(settings_class.model_validate({"tables": tables} if is_uneven else {}), fill)
    no_target = Target(labels=images.new_zeros(len(images), dtype=torch.int64), gradient=_refuse_gradient)
    return mutator.mutate(images, rows_at(mutator, severities, keys), no_target).images


def rows_at(mutator: Mutator, severities: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The mutator's row of parameters for each image, at its severity and with its key."""
    if isinstance(mutator.settings, WarpSettings) and mutator.settings.ladder:
        (directions,) = chances(keys, 1)
        parameters = mutator.settings.parameters_at(severities, directions)
        return np.column_stack([keys, *(parameters[name] for name in mutator.names)])
    if not mutator.names:  # a user's function that takes no severity
        return keys[:, None]
    if mutator.names == ["severity"]:
        return np.column_stack([keys, severities])
    # A user's mutator has other parameters, which each image draws by its key.
    rows = np.concatenate([mutator.draw(1, np.random.default_rng(key)) for key in keys])
    rows[:, mutator.column_of("severity")] = severities
    return rows


def _refuse_gradient(pixels: Tensor, labels: Tensor) -> NoReturn:
    raise SettingsError("A mutator that follows the model's gradient cannot be a condition. Use it in a campaign.")
