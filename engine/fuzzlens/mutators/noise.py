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
    windows = _bank(kind, size, keys.device).unfold(0, size, 1)
    return windows[keys.flatten().long()].contiguous().view(-1, *shape)
