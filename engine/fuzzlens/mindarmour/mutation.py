"""One entry of a `mutate_config`, applied by the engine's mutators.

They work here on floats, and not through `Mutator.mutate`: a shear is two warps, and an attack is clipped to its
`bounds` afterwards, so rounding to 8 bits must wait until the end.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.mindarmour.config import ConfigEntry
from fuzzlens.mindarmour.methods import ATTACKS, IMAGE_METHODS, NORMS, in_our_terms
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.mutators.attacks import Mdiim
from fuzzlens.mutators.noise import KEYS
from fuzzlens.settings.mutators import MutatorSettings

Drawn = dict[str, Any]
"""One value for each parameter of a method."""


def mutate(entry: ConfigEntry, pixels: Tensor, target: Target, scale: float, rng: np.random.Generator) -> Tensor:
    """Mutate each of `[batch, C, H, W]` images with its own draw of the parameters. `scale` is the caller's white."""
    draws = [_draw(entry, rng) for _ in range(len(pixels))]
    if entry.method in ATTACKS:
        return _attack(entry.method, draws, pixels, target, scale, rng)
    parameters = [in_our_terms(entry.method, drawn) for drawn in draws]
    if entry.method == "Shear":
        pixels = _shrink_to_fit(parameters, pixels, target, rng)
    return _apply(entry.method, parameters, pixels, target, rng)


def _draw(entry: ConfigEntry, rng: np.random.Generator) -> Drawn:
    drawn = {key: values[rng.integers(len(values))] for key, values in entry.params.items()}
    if drawn.get("auto_param"):
        ranges = IMAGE_METHODS[entry.method]
        drawn = {key: rng.uniform(parameter.low, parameter.high) for key, parameter in ranges.items()}
    if entry.method == "Shear" and drawn["factor_x"] and drawn["factor_y"]:  # MindArmour shears one way at a time
        directions = ("factor_x", "factor_y")
        dropped = directions[rng.integers(len(directions))]
        drawn[dropped] = 0
    return drawn


def _shrink_to_fit(shears: list[dict[str, float]], pixels: Tensor, target: Target, rng: np.random.Generator) -> Tensor:
    """Shrink each image so that all of it stays in view after its shear, as it does in MindArmour."""
    _, _, height, width = pixels.shape
    aspect = height / width
    zooms = [1 / (1 + abs(shear["x"]) * aspect + abs(shear["y"]) / aspect) for shear in shears]
    return _apply("scale", [{"x": zoom, "y": zoom} for zoom in zooms], pixels, target, rng)


def _apply(
    name: str,
    parameters: list[dict[str, float]],
    pixels: Tensor,
    target: Target,
    rng: np.random.Generator,
    norm: float = 1,
) -> Tensor:
    """Apply our mutator of this name, with one set of its parameters for each image."""
    mutator = build_mutator(MutatorSettings.parse(name))
    if isinstance(mutator, Mdiim):
        mutator.norm = norm
    keys = [int(rng.integers(KEYS)) for _ in parameters]
    return mutator(pixels, mutator.rows_for(keys, parameters), target)


def _attack(
    method: str, draws: list[Drawn], pixels: Tensor, target: Target, scale: float, rng: np.random.Generator
) -> Tensor:
    """Attack each image, and clip the result to its `bounds`. The attack's sizes are shares of their width."""
    bounds = np.array([drawn["bounds"] or (0, scale) for drawn in draws], float) / scale
    parameters = []
    for drawn, (low, high) in zip(draws, bounds, strict=True):
        translated = in_our_terms(method, drawn)
        for size in translated.keys() & {"eps", "alpha", "step"}:
            translated[size] *= high - low
        parameters.append(translated)

    attacked = pixels.clone()
    norms = np.array([NORMS[drawn.get("norm_level", 1)] for drawn in draws])
    for norm in np.unique(norms).tolist():  # a mutator takes one norm for its whole batch
        rows = np.flatnonzero(norms == norm).tolist()
        rows_target = Target(target.labels[rows], target.gradient)
        attacked[rows] = _apply(method, [parameters[row] for row in rows], pixels[rows], rows_target, rng, norm)

    lows, highs = torch.from_numpy(bounds).to(pixels).unbind(1)
    return attacked.clamp(lows.view(-1, 1, 1, 1), highs.view(-1, 1, 1, 1)).clamp(0, 1)
