"""What all conditions share: turning each image's severity into its parameters."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models.pixels import to_unit
from fuzzlens.models.transfers import upload
from fuzzlens.mutators.base import Mutator, Parameters, Target
from fuzzlens.settings.condition_tables import ConditionSettings
from fuzzlens.settings.ladders import ImageShape

# How many pixel values are changed at once.
_VALUES_ON_CPU = 2**19
_VALUES_ON_GPU = 2**24


class Condition(Mutator):
    """A mutator with one `severity`. Its result is continuous in the severity, and at 0 it is the image itself."""

    settings: ConditionSettings
    batch_factor = 1.0  # how many images it takes at once, against most: fewer if it needs much memory for each

    def table(self, rows: np.ndarray, images: Tensor) -> np.ndarray:
        """The parameters, each image's value of every ladder, the order of the images by severity, and its inverse."""
        values = self.settings.values_at(rows[:, self.column_of("severity")], shape_of(images))
        by_severity = self._order_by_severity(rows)
        return np.vstack([rows.T, *values.values(), by_severity, by_severity.argsort()]).astype(float)

    def _order_by_severity(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, self.column_of("severity")].argsort(kind="stable")

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        severities = parameters.host("severity")
        values = self.settings.values_at(severities, shape_of(x))
        rows = np.column_stack([parameters.rows, *values.values()])
        table = None if parameters.derived is None else parameters.table
        changed = self.change(x, Parameters([*self.names, *values], rows, x.device, table))
        if severities.all():
            return changed
        return torch.where(parameters["severity"] > 0, changed, x)

    @abstractmethod
    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        """Like `apply`, with each image's value of every ladder among the `parameters`. It returns a new tensor."""

    def _mutate_bytes(self, images: Tensor, rows: np.ndarray, target: Target, table: Tensor) -> Tensor:
        # A condition makes many passes over its images, which a CPU does faster on as few as fit its cache.
        values_at_once = _VALUES_ON_CPU if images.device.type == "cpu" else _VALUES_ON_GPU
        size = max(1, int(self.batch_factor * values_at_once / images[0].numel()))
        # Images that go together all pay for the longest filter among them.
        by_severity = self._order_by_severity(rows)
        device_order, inverse_order = table[-2:].long()
        results = images.new_empty(images.shape)
        for start in range(0, len(images), size):
            part = slice(start, start + size)
            chosen = device_order[part]
            parameters = Parameters(self.names, rows[by_severity[part]], images.device, table.index_select(1, chosen))
            changed = self.apply(to_unit(images.index_select(0, chosen)), parameters, target)
            results[part] = round_levels(changed)
        return results.index_select(0, inverse_order)


def round_levels(pixels: Tensor) -> Tensor:
    """The grey levels that `to_bytes` gives, as int16, by way of which a CPU makes bytes much faster.

    It overwrites `pixels`.
    """
    return pixels.mul_(255).round_().clamp_(0, 255).short()


def shape_of(x: Tensor) -> ImageShape:
    _, channels, height, width = x.shape
    return height, width, channels


def per_image(values: np.ndarray, device: torch.device) -> Tensor:
    """`[batch]` values on the device, shaped to broadcast over images."""
    return upload(values, device).view(-1, 1, 1, 1)


def whole_neighbours(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The whole numbers below and above each value, and the share of the way from the one to the other.

    What exists only at whole numbers is made continuous by mixing its results at these two.
    """
    below = np.floor(values).astype(np.int64)
    above = np.ceil(values).astype(np.int64)
    return below, above, values - below
