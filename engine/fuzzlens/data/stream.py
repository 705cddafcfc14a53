"""Images that stay on disk until a batch of them is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Stream:
    """Indexes like a uint8 `[N, H, W, C]` array. `fingerprint` stands for its pixels in a hash."""

    shape: tuple[int, ...]
    fetch: Callable[[np.ndarray], np.ndarray]
    fingerprint: str

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        wanted = np.array(range(len(self))[rows] if isinstance(rows, slice | int) else rows, np.int64)
        images = self.fetch(wanted.reshape(-1)) if wanted.size else np.empty(0, np.uint8)
        return images.reshape(*wanted.shape, *self.shape[1:])

    def subset(self, rows: np.ndarray) -> "Stream":
        fingerprint = f"{self.fingerprint} {rows.tolist()}"
        return Stream((len(rows), *self.shape[1:]), lambda picks: self.fetch(rows[picks]), fingerprint)

    def in_memory(self) -> "Stream":
        """A copy that needs no file, to send to another machine."""
        return Stream(self.shape, self[:].__getitem__, self.fingerprint)
