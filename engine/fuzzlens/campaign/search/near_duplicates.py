"""Grouping generated failures that are near-duplicates, so that a collapsed generator's one image counts once."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzlens.records import Arrays

NEAR = 0.05  # root-mean-square difference, as a share of the pixel range
_SKETCH_SIZE = 48
_NO_GROUP = -1


class NearDuplicateIndex:
    """Groups of images, each represented by its first member.

    A later image joins the nearest group of its own kind that is within `NEAR`, or else starts a new one.
    Distances are taken between *sketches*: random ±1 projections, which keep them to about a tenth at a fraction
    of the cost. Sketches are scaled so that a distance of 1 between them means `NEAR`.
    """

    def __init__(self, image_size: int, device: torch.device) -> None:
        signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), (image_size, _SKETCH_SIZE))
        self._projection = torch.from_numpy(signs).to(device)
        self._scale = np.float32(255 * NEAR * math.sqrt(image_size * _SKETCH_SIZE))
        self._sketches = np.empty((0, _SKETCH_SIZE), np.float32)  # a row for each group
        self._kinds = np.empty(0, np.int64)
        self._journalled = 0

    def groups(self, images: Tensor, kinds: np.ndarray) -> np.ndarray:
        """The group number of each uint8 image. Only images with the same value in `kinds` can share one."""
        centred = images.flatten(1).float() - 128
        sketches = (centred @ self._projection).cpu().numpy() / self._scale
        groups = np.full(len(kinds), _NO_GROUP)
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            known_groups = np.flatnonzero(self._kinds == kind)
            if len(known_groups):
                distances = _squared_distances(sketches[rows], self._sketches[known_groups])
                nearest = known_groups[distances.argmin(1)]
                groups[rows] = np.where(distances.min(1) < 1, nearest, _NO_GROUP)
        ungrouped = np.flatnonzero(groups == _NO_GROUP)
        if len(ungrouped):
            groups[ungrouped] = self._start_groups(sketches[ungrouped], kinds[ungrouped])
        return groups

    def _start_groups(self, sketches: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """New group numbers for the images of one batch. Each joins the group of the earliest image near it."""
        near = (_squared_distances(sketches, sketches) < 1) & (kinds[:, None] == kinds)
        np.fill_diagonal(near, True)
        earliest = near.argmax(1)
        while (earliest[earliest] != earliest).any():
            earliest = earliest[earliest]
        first_members, numbers = np.unique(earliest, return_inverse=True)
        numbers += len(self._kinds)
        self._sketches = np.concatenate([self._sketches, sketches[first_members]])
        self._kinds = np.concatenate([self._kinds, kinds[first_members]])
        return numbers

    def journal(self) -> tuple[Arrays, int]:
        """The groups that were started since the last call, and 0, since no group is ever dropped."""
        serials = np.arange(self._journalled, len(self._kinds))
        self._journalled = len(self._kinds)
        return {"serial": serials, "sketches": self._sketches[serials], "kinds": self._kinds[serials]}, 0

    def restore(self, journal: Sequence[Arrays]) -> None:
        self._sketches = np.concatenate([self._sketches, *(entries["sketches"] for entries in journal)])
        self._kinds = np.concatenate([self._kinds, *(entries["kinds"] for entries in journal)])
        self._journalled = len(self._kinds)


def _squared_distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    # Through torch: NumPy's matrix product would start a second pool of threads on the same cores.
    return torch.cdist(torch.from_numpy(these), torch.from_numpy(those)).square_().numpy()
