"""One entry of a `mutate_config`, applied by the engine's mutators."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.mindarmour.config import ATTACKS, IMAGE_METHODS, NORMS, Entry, in_our_terms
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.mutators.attacks import Mdiim
from fuzzlens.mutators.noise import KEYS
from fuzzlens.settings.mutators import MutatorSettings

Drawn = dict[str, Any]


def mutate(entry: Entry, pixels: Tensor, target: Target, scale: float, rng: np.random.Generator) -> Tensor:
    """Each of `[batch, C, H, W]` images under its own draw of the parameters. `scale` is the caller's white."""
    draws = [_draw(entry, rng) for _ in pixels]
    if entry.method in ATTACKS:
        return _attack(entry.method, draws, pixels, target, scale, rng)
    ours = [in_our_terms(entry.method, drawn) for drawn in draws]
    if entry.method == "Shear":  # which in MindArmour also shrinks the image, so that all of it stays in view
        aspect = pixels.shape[2] / pixels.shape[3]
        zooms = (1 / (1 + abs(each["x"]) * aspect + abs(each["y"]) / aspect) for each in ours)
        pixels = _apply("scale", [{"x": zoom, "y": zoom} for zoom in zooms], pixels, target, rng)
    return _apply(entry.method, ours, pixels, target, rng)


def _draw(entry: Entry, rng: np.random.Generator) -> Drawn:
    drawn = {key: values[rng.integers(len(values))] for key, values in entry.params.items()}
    if drawn.get("auto_param"):
        drawn = {key: rng.uniform(low, high) for key, (_, low, high) in IMAGE_METHODS[entry.method].items()}
    if entry.method == "Shear" and drawn["factor_x"] and drawn["factor_y"]:
        drawn[("factor_x", "factor_y")[rng.integers(2)]] = 0
    return drawn


def _apply(
    name: str, ours: list[Drawn], x: Tensor, target: Target, rng: np.random.Generator, norm: float = 1
) -> Tensor:
    mutator = build_mutator(MutatorSettings.parse(name))
    if isinstance(mutator, Mdiim):
        mutator.norm = norm
    rows = np.array([[rng.integers(KEYS), *(each[key] for key in mutator.names)] for each in ours], float)
    return mutator(x, rows, target)


def _attack(
    method: str, draws: list[Drawn], x: Tensor, target: Target, scale: float, rng: np.random.Generator
) -> Tensor:
    """Sizes are shares of the width of `bounds`, to which the result is clipped."""
    bounds = np.array([drawn["bounds"] or (0, scale) for drawn in draws], float) / scale
    ours = [in_our_terms(method, drawn) for drawn in draws]
    for each, (low, high) in zip(ours, bounds, strict=True):
        each |= {key: each[key] * (high - low) for key in ("eps", "alpha", "step") if key in each}
    result, norms = x.clone(), np.array([NORMS[drawn.get("norm_level", 1)] for drawn in draws])
    for norm in np.unique(norms).tolist():
        rows = np.flatnonzero(norms == norm).tolist()
        part = Target(target.labels[rows], target.gradient)
        result[rows] = _apply(method, [ours[row] for row in rows], x[rows], part, rng, norm)
    lows, highs = torch.from_numpy(bounds.T).to(x).view(2, -1, 1, 1, 1)
    return result.clamp(lows, highs).clamp(0, 1)
