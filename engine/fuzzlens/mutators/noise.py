"""Per-pixel noise that an image's key picks out of a fixed bank.

Copying a window of the bank is quicker than drawing, gives the same noise on every device, and lets a lineage be
replayed from its recipe alone. Stored recipes depend on these banks, which NumPy's legacy generator keeps fixed.
"""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
import torch
from torch import Tensor

KEYS = 2**20


@lru_cache(maxsize=8)
def _bank(kind: str, size: int, device: torch.device) -> Tensor:
    if kind == "normal":
        values = np.random.RandomState(0).standard_normal(KEYS + size)
    else:
        values = np.random.RandomState(1).random_sample(KEYS + size)
    return torch.from_numpy(values.astype(np.float32)).to(device)


def noise(kind: Literal["normal", "uniform"], keys: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`[len(keys), *shape]` values, standard normal or uniform on [0, 1]."""
    size = math.prod(shape)
    return copy_runs(_bank(kind, size, keys.device), keys.flatten().long(), size).view(-1, *shape)


def copy_runs(values: Tensor, starts: Tensor, length: int) -> Tensor:
    """The `length` values from each of the `starts` of a flat tensor, as `[starts, length]`."""
    runs = values.unfold(0, length, 1)
    if values.device.type == "cpu":
        # This is ten times quicker than indexing. Elsewhere it might begin by copying all the overlapping runs.
        return runs.index_select(0, starts)
    return runs[starts].contiguous()


def chances(keys: np.ndarray, count: int) -> np.ndarray:
    """`[count, len(keys)]` values on the host, uniform on [0, 1), for choices such as a direction."""
    bank = _chance_bank()
    return bank[(keys.astype(np.int64) + np.arange(count)[:, None]) % KEYS]


@lru_cache(maxsize=1)
def _chance_bank() -> np.ndarray:
    return np.random.RandomState(2).random_sample(KEYS)
