"""Keeping, for each neuron, the image that first covered it."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.coverage import Tracker
from fuzzlens.coverage.base import NeuronCells
from fuzzlens.models.pixels import to_host

_BATCHES_HELD = 16
_PORTRAIT_SIDE = 80


class FirstHits:
    """Holds the latest batches on the device, and only now and then asks the criteria which images mattered."""

    def __init__(self, tracker: Tracker) -> None:
        self._criteria = {name: each for name, each in tracker.criteria.items() if isinstance(each, NeuronCells)}
        self._batches: list[tuple[Tensor, np.ndarray]] = []
        self._found: list[tuple[str, int, int]] = []
        self._portraits: dict[int, np.ndarray] = {}

    def add(self, images: Tensor, inputs: np.ndarray) -> None:
        """Call it after every update of the tracker, with the images' numbers as `CommitBatch` has them."""
        self._batches.append((images, inputs))
        if len(self._batches) == _BATCHES_HELD:
            self._settle()

    def _settle(self) -> None:
        batches, self._batches = self._batches, []
        if not batches or not self._criteria:
            return
        inputs = np.concatenate([numbers for _, numbers in batches])
        rows = torch.stack([each.first_among(len(inputs)) for each in self._criteria.values()]).cpu().numpy()
        for name, firsts in zip(self._criteria, rows, strict=True):
            neurons = np.flatnonzero(firsts >= 0)
            self._found += [
                (name, *pair) for pair in zip(neurons.tolist(), inputs[firsts[neurons]].tolist(), strict=True)
            ]
        needed = np.unique(rows[rows >= 0])
        if len(needed := needed[inputs[needed] > 0]):
            images = torch.cat([images for images, _ in batches])
            chosen = images[torch.from_numpy(needed).to(images.device)].float()
            small = F.avg_pool2d(chosen, min(*images.shape[2:], math.ceil(max(images.shape[2:]) / _PORTRAIT_SIDE)))
            self._portraits |= zip(inputs[needed].tolist(), to_host(small.round().byte()), strict=True)

    def drain(self) -> tuple[list[tuple[str, int, int]], dict[int, np.ndarray]]:
        self._settle()
        drained, self._found, self._portraits = (self._found, self._portraits), [], {}
        return drained
