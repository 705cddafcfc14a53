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
_THUMBNAIL_SIDE = 80


class FirstHits:
    """The input that first covered each neuron under each criterion, with a thumbnail of it.

    Asking the criteria means waiting for the device, so the latest batches are held and asked about together.
    """

    def __init__(self, tracker: Tracker) -> None:
        self._criteria = {
            spelling: criterion
            for spelling, criterion in tracker.criteria.items()
            if isinstance(criterion, NeuronCells)
        }
        self._held: list[tuple[Tensor, np.ndarray]] = []
        self._hits: list[tuple[str, int, int]] = []
        self._thumbnails: dict[int, np.ndarray] = {}

    def add(self, images: Tensor, inputs: np.ndarray) -> None:
        """Hold the batch that the tracker has just had. `images` are on the host, and `inputs` are their numbers."""
        self._held.append((images, inputs))
        if len(self._held) == _BATCHES_HELD:
            self._collect()

    def drain(self) -> tuple[list[tuple[str, int, int]], dict[int, np.ndarray]]:
        """The (criterion, neuron, input number) hits since the last call, and their thumbnails by input number."""
        self._collect()
        hits = self._hits
        thumbnails = self._thumbnails
        self._hits = []
        self._thumbnails = {}
        return hits, thumbnails

    def _collect(self) -> None:
        """Note which of the held images were the first to cover a neuron, and let all of them go."""
        batches = self._held
        self._held = []
        if not batches or not self._criteria:
            return
        input_numbers = np.concatenate([numbers for _, numbers in batches])
        # [criteria, neurons]: a row of the held images, or −1 where none of them was the first.
        by_criterion = [criterion.first_among(len(input_numbers)) for criterion in self._criteria.values()]
        first_rows = torch.stack(by_criterion).cpu().numpy()
        for spelling, rows in zip(self._criteria, first_rows, strict=True):
            neurons = np.flatnonzero(rows >= 0)
            numbers = input_numbers[rows[neurons]]
            for neuron, number in zip(neurons.tolist(), numbers.tolist(), strict=True):
                self._hits.append((spelling, neuron, number))

        rows = np.unique(first_rows[first_rows >= 0])
        rows = rows[input_numbers[rows] > 0]  # seeds have negative numbers, and are stored already
        if len(rows):
            images = torch.cat([images for images, _ in batches])
            thumbnails = _to_thumbnails(images[torch.from_numpy(rows)])
            self._thumbnails.update(zip(input_numbers[rows].tolist(), thumbnails, strict=True))


def _to_thumbnails(images: Tensor) -> np.ndarray:
    height, width = images.shape[2:]
    factor = min(height, width, math.ceil(max(height, width) / _THUMBNAIL_SIDE))
    return to_host(F.avg_pool2d(images.float(), factor).round().byte())
