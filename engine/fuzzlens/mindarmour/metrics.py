"""DeepGauge's three criteria, behind MindArmour's interface."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from fuzzlens.coverage import NeuronSpace, Tracker
from fuzzlens.coverage.profile import profile_of
from fuzzlens.mindarmour.model import Layout, Reader, require_array, require_count
from fuzzlens.models import Reading
from fuzzlens.settings.criteria import KmncSettings, NbcSettings, SnacSettings

METRICS = ("KMNC", "NBC", "SNAC")
_MAX_NEURONS = 10**9
_PROFILE_BATCH = 32


class ModelCoverageMetrics:
    """Measures how much of the neurons' ranges on `train_dataset` other data reaches. Hits add up over calls.

    Args:
        model: a `torch.nn.Module`, which is copied and left as it was.
        neuron_num: at most this many neurons are measured, counted back from the output.
        segmented_num: the sections of each neuron's range.
        train_dataset: the images that set the ranges, as the model takes them.
    """

    def __init__(self, model: Any, neuron_num: int, segmented_num: int, train_dataset: np.ndarray) -> None:
        if require_count("neuron_num", neuron_num) > _MAX_NEURONS:
            raise ValueError(f"neuron_num must be at most 1e9, not {neuron_num}.")
        kmnc = KmncSettings.build({"k": require_count("segmented_num", segmented_num)})
        self._criteria = (kmnc, NbcSettings(), SnacSettings())
        self.reader = Reader(model, require_array("train_dataset", train_dataset), int(neuron_num))
        neurons = (reading.neurons for reading in self._read("train_dataset", train_dataset, _PROFILE_BATCH))
        self._profile = profile_of(neurons, self.reader.layers, "The model gives NaN or infinity on train_dataset.")
        self._tracker = self.new_tracker()

    def new_tracker(self, bias_coefficient: float = 0) -> Tracker:
        """A tracker of `METRICS`, in that order, with nothing covered yet."""
        low, high = self._profile.bounds(bias_coefficient)
        profile = replace(self._profile, low=low, high=high)
        return Tracker(self._criteria, NeuronSpace(self.reader.layers, profile, self.reader.device))

    def _read(self, name: str, dataset: np.ndarray, batch_size: int) -> Iterator[Reading]:
        layout = replace(Layout.of(name, dataset[:1]), scale=self.reader.layout.scale)
        for start in range(0, len(dataset), batch_size):
            pixels = layout.to_pixels(dataset[start : start + batch_size], self.reader.device)
            reading, _ = self.reader.read(pixels)
            yield reading

    def calculate_coverage(self, dataset: np.ndarray, bias_coefficient: float = 0, batch_size: int = 32) -> None:
        """Add `dataset`. For this call alone, each range is widened by `bias_coefficient` standard deviations."""
        if isinstance(bias_coefficient, bool) or not isinstance(bias_coefficient, Real):
            raise TypeError(f"bias_coefficient must be an int or a float, not {type(bias_coefficient).__name__}.")
        dataset = require_array("dataset", dataset)
        batch_size = require_count("batch_size", batch_size)
        tracker = self.new_tracker(float(bias_coefficient))
        tracker.restore(self._tracker.state())
        for reading in self._read("dataset", dataset, batch_size):
            tracker.update(reading, reading.finite)
        self._tracker = tracker

    def _value(self, metric: str) -> float:
        return coverage_by_metric(self._tracker)[metric]

    def get_kmnc(self) -> float:
        """The share of all sections that were hit."""
        return self._value("KMNC")

    def get_nbc(self) -> float:
        """The share of lower and upper corners that were hit."""
        return self._value("NBC")

    def get_snac(self) -> float:
        """The share of upper corners that were hit."""
        return self._value("SNAC")


def coverage_by_metric(tracker: Tracker) -> dict[str, float]:
    """The coverage of a tracker that `ModelCoverageMetrics.new_tracker` made, by the names in `METRICS`."""
    return dict(zip(METRICS, tracker.compute().values(), strict=True))
