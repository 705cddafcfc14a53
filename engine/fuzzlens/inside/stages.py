"""Folding a deep model's layers into a few stages, which fit side by side on a screen."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

MAX_STAGES = 6
POINT = (1, 1)  # the map of a dense unit
_LONG_STAGE = 8  # layers
_LONG_NAME = 16  # characters
_BLOCK = re.compile(r".*?\d+(?=\.)")  # a name up to its first numbered part, such as `blocks.3` or `layer1`

MapShape = tuple[int, int]


@dataclass(frozen=True)
class Stage:
    """Layers that follow each other, by their indices. The one that is `shown` stands for all while they are folded."""

    title: str
    layers: list[int]
    shown: int


def fold(names: Sequence[str], shapes: Sequence[MapShape]) -> list[Stage]:
    """At most `MAX_STAGES` stages. One ends where the maps change size, or else between two blocks.

    Example:
        >>> names = [f"conv{number}" for number in range(1, 8)]
        >>> [stage.title for stage in fold(names, [(8, 8)] * 3 + [(4, 4)] * 4)]
        ['conv1 – conv3', 'conv4 – conv7']
    """
    if len(names) <= MAX_STAGES:
        return [Stage(name, [index], index) for index, name in enumerate(names)]
    sizes = _sizes(shapes)
    runs = [list(run) for _, run in groupby(range(len(names)), sizes.__getitem__)]
    while len(runs) > MAX_STAGES:
        first = min(range(len(runs) - 1), key=lambda index: len(runs[index]) + len(runs[index + 1]))
        runs[first : first + 2] = [runs[first] + runs[first + 1]]
    longest = max(range(len(runs)), key=lambda index: len(runs[index]))
    runs[longest : longest + 1] = _cut(runs[longest], names, most=MAX_STAGES - len(runs) + 1)
    return [Stage(_title([names[index] for index in run]), run, _last_map(run, shapes)) for run in runs]


def _sizes(shapes: Sequence[MapShape]) -> list[MapShape]:
    """The size by which each layer is grouped. A dense layer between maps, such as a gate, goes with the last."""
    last_map = _last_map(range(len(shapes)), shapes)
    sizes = list(shapes)
    for index in range(1, last_map):
        if sizes[index] == POINT:
            sizes[index] = sizes[index - 1]
    return sizes


def _last_map(layers: Sequence[int], shapes: Sequence[MapShape]) -> int:
    return next((index for index in reversed(layers) if shapes[index] != POINT), layers[-1])


def _cut(run: list[int], names: Sequence[str], most: int) -> list[list[int]]:
    """A long run of layers in up to `most` parts, with no block cut in two."""
    blocks = [list(block) for _, block in groupby(run, lambda index: _block(names[index]))]
    count = min(most, len(blocks), math.ceil(len(run) / _LONG_STAGE))
    parts = np.array_split(np.arange(len(blocks)), count)
    return [[index for block in part for index in blocks[block]] for part in parts]


def _block(name: str) -> str:
    match = _BLOCK.match(name)
    return match.group() if match else name


def _title(names: list[str]) -> str:
    first, last = (".".join(_block(name).split(".")[-2:]) for name in (names[0], names[-1]))
    if first == last:
        return first
    parent, _, number = last.rpartition(".")
    if parent and first.startswith(f"{parent}."):
        return f"{first}–{number}"
    return f"{first} – {last}" if len(first) <= _LONG_NAME else f"up to {last}"
