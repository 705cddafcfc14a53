"""Grouping generated failures that are near-duplicates, so that a collapsed generator's one image counts once."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzlens.records import Arrays

NEAR = 0.05  # root-mean-square difference, as a share of the pixel range
_SKETCH = 48


class NearDuplicateIndex:
    """A group is led by its first image. A later one joins the nearest leader of the same label and prediction
    that is within `NEAR`, or else leads a new group.

    Distances are taken between random ±1 projections, which keep them to about a tenth at a fraction of the cost.
    """

    def __init__(self, image_size: int, device: torch.device) -> None:
        signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), (image_size, _SKETCH))
        self._projection = torch.from_numpy(signs).to(device)
        self._unit = 255 * NEAR * math.sqrt(image_size * _SKETCH)
        self._sketches, self._kinds = np.empty((0, _SKETCH), np.float32), np.empty(0, np.int64)
        self._journalled = 0

    def groups(self, images: Tensor, kinds: np.ndarray) -> np.ndarray:
        """The group number of each uint8 image. Only images of the same `kind` can share one."""
        sketches = ((images.flatten(1).float() - 128) @ self._projection).cpu().numpy() / np.float32(self._unit)
        groups = np.full(len(kinds), -1)
        for kind in np.unique(kinds):
            rows, leaders = np.flatnonzero(kinds == kind), np.flatnonzero(self._kinds == kind)
            if len(leaders):
                distances = _squared_distances(sketches[rows], self._sketches[leaders])
                groups[rows] = np.where(distances.min(1) < 1, leaders[distances.argmin(1)], -1)
        rows = np.flatnonzero(groups < 0)
        groups[rows] = self._found_groups(sketches[rows], kinds[rows])
        return groups

    def _found_groups(self, sketches: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Within one batch, each image follows the earliest one near it."""
        if len(kinds) == 0:
            return kinds
        near = (_squared_distances(sketches, sketches) < 1) & (kinds[:, None] == kinds)
        first = (near | np.eye(len(kinds), dtype=bool)).argmax(1)
        while (first[first] != first).any():
            first = first[first]
        leaders, numbers = np.unique(first, return_inverse=True)
        numbers += len(self._kinds)
        self._sketches = np.concatenate([self._sketches, sketches[leaders]])
        self._kinds = np.concatenate([self._kinds, kinds[leaders]])
        return numbers

    def journal(self) -> tuple[Arrays, int]:
        serials, self._journalled = np.arange(self._journalled, len(self._kinds)), len(self._kinds)
        return {"serial": serials, "sketches": self._sketches[serials], "kinds": self._kinds[serials]}, 0

    def restore(self, journal: Sequence[Arrays]) -> None:
        self._sketches = np.concatenate([self._sketches, *(entries["sketches"] for entries in journal)])
        self._kinds = np.concatenate([self._kinds, *(entries["kinds"] for entries in journal)])
        self._journalled = len(self._kinds)


def _squared_distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    # Through torch: NumPy's matrix product would start a second pool of threads on the same cores.
    return torch.cdist(torch.from_numpy(these), torch.from_numpy(those)).square_().numpy()
