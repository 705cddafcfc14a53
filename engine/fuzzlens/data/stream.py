"""Images that stay on disk until a batch of them is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Stream:
    """Images that are indexed like a uint8 `[N, H, W, C]` array.

    Attributes:
        fetch: gives the images at an array of row numbers.
        fingerprint: stands for the pixels in a hash.
    """

    shape: tuple[int, ...]
    fetch: Callable[[np.ndarray], np.ndarray]
    fingerprint: str

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, slice | int):
            rows = range(len(self))[rows]
        wanted = np.array(rows, np.int64)
        images = self.fetch(wanted.reshape(-1)) if wanted.size else np.empty(0, np.uint8)
        return images.reshape(*wanted.shape, *self.shape[1:])

    def subset(self, rows: np.ndarray) -> "Stream":
        """A stream of the images at these row numbers."""
        return Stream(
            shape=(len(rows), *self.shape[1:]),
            fetch=lambda picks: self.fetch(rows[picks]),
            fingerprint=f"{self.fingerprint} {rows.tolist()}",
        )

    def in_memory(self) -> "Stream":
        """A copy that needs no file, to send to another machine."""
        images = self[:]
        return Stream(self.shape, images.__getitem__, self.fingerprint)
