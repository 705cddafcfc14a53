"""The batched criteria against their definitions, written here as plain sets, and against other tools' values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fuzzlens
from fuzzlens.coverage import NeuronSpace, Profile
from fuzzlens.coverage.base import CellCriterion
from fuzzlens.errors import SettingsError
from fuzzlens.models import Reading
from fuzzlens.records import Layer
from fuzzlens.settings.criteria import NcSettings
from tests.helpers import CPU, REFERENCE, feed, track

LAYERS = [Layer("a", "Linear", 3, 1), Layer("b", "Linear", 10, 1)]
NEURONS = 13
COLUMNS_BY_LAYER = [range(3), range(3, 13)]
# Neuron 0 is dead.
LOW = [-2.0] * NEURONS
HIGH = [-2.0] + [2.0] * 12
STD = [0.0] + [2.0] * 12
PROFILE = Profile.of(torch.tensor(LOW), torch.tensor(HIGH), torch.tensor(STD), LAYERS)
ROWS = 24


def top(row, columns, k):
    return frozenset(sorted(columns, key=lambda neuron: (-row[neuron], neuron))[:k])


def top_neurons(row, k):
    return {neuron for columns in COLUMNS_BY_LAYER for neuron in top(row, columns, k)}


def top_pattern(row, k):
    return {tuple(top(row, columns, k) for columns in COLUMNS_BY_LAYER)}


def above(row, threshold):
    return {neuron for neuron, value in enumerate(row) if value > threshold}


def scaled(row):
    result = []
    for columns in COLUMNS_BY_LAYER:
        values = [row[neuron] for neuron in columns]
        extent = max(values) - min(values)
        result += [(value - min(values)) / extent if extent else 0 for value in values]
    return result


def sections(row, k, sigma=0):
    hit = set()
    for neuron in range(1, NEURONS):
        low = LOW[neuron] - sigma * STD[neuron]
        high = HIGH[neuron] + sigma * STD[neuron]
        if low <= row[neuron] <= high:
            section = int((row[neuron] - low) / (high - low) * k)
            hit.add((neuron, min(section, k - 1)))
    return hit


def lower_corners(row, sigma=0):
    return {(neuron, "low") for neuron in range(NEURONS) if row[neuron] < LOW[neuron] - sigma * STD[neuron]}


def upper_corners(row, sigma=0):
    return {(neuron, "high") for neuron in range(NEURONS) if row[neuron] > HIGH[neuron] + sigma * STD[neuron]}


def corners(row, sigma=0):
    return lower_corners(row, sigma) | upper_corners(row, sigma)


def count_both_corners(cells):
    return len([neuron for neuron in range(NEURONS) if {(neuron, "low"), (neuron, "high")} <= cells])


@dataclass
class Definition:
    cells_hit: Callable[[list[float]], set]  # by one row
    denominator: int
    count: Callable[[set], int] = len


DEFINITIONS = {
    "nc:0.5": Definition(lambda row: above(scaled(row), 0.5), NEURONS),
    "nc:1:values=raw": Definition(lambda row: above(row, 1), NEURONS),
    "kmnc:4": Definition(lambda row: sections(row, 4), 4 * NEURONS),
    "kmnc:8:sigma=1": Definition(lambda row: sections(row, 8, sigma=1), 8 * NEURONS),
    "nbc": Definition(corners, 2 * NEURONS),
    "nbc:0.5": Definition(lambda row: corners(row, sigma=0.5), 2 * NEURONS),
    "nbc:corners=both": Definition(corners, NEURONS, count_both_corners),
    "snac": Definition(upper_corners, NEURONS),
    "snac:0.5": Definition(lambda row: upper_corners(row, sigma=0.5), NEURONS),
    "tknc:2": Definition(lambda row: top_neurons(row, 2), NEURONS),
    "tknc:9": Definition(lambda row: top_neurons(row, 9), NEURONS),
    "tknp:2": Definition(lambda row: top_pattern(row, 2), 1),
}


def new_tracker(spellings=DEFINITIONS):
    return track(spellings, LAYERS, PROFILE)


# Small halves give many ties, flat layers and values that lie exactly on a bound.
@given(
    arrays(np.int8, (ROWS, NEURONS), elements=st.integers(-8, 8), fill=st.nothing()),
    arrays(bool, ROWS, fill=st.nothing()),
    st.integers(1, ROWS),
)
def test_each_gain_is_exact_whatever_the_batch_size_and_across_a_restore(halves, counted, batch):
    values = torch.tensor(halves / 2, dtype=torch.float32)
    tracker = new_tracker()
    batches = []
    for number, start in enumerate(range(0, ROWS, batch)):
        batches.append(feed(tracker, values[start : start + batch], counted[start : start + batch]))
        if number == 1:
            state = tracker.state()
            tracker = new_tracker()
            tracker.restore(state)
    gains = dict(zip(DEFINITIONS, np.hstack(batches).tolist(), strict=True))
    coverage = tracker.compute()

    for spelling, definition in DEFINITIONS.items():
        cells = set()
        totals = [0]
        for row, is_counted in zip(values.tolist(), counted, strict=True):
            if is_counted:
                cells |= definition.cells_hit(row)
            totals.append(definition.count(cells))
        assert gains[spelling] == np.diff(totals).tolist(), spelling
        assert coverage[spelling] == totals[-1] / definition.denominator, spelling


@pytest.mark.slow
def test_reference_values(mnist, mnist_train):
    expected = {
        "kmnc:100": 0.9520,
        "kmnc:1000": 0.8319,
        "nbc": 0.4407,
        "snac": 0.4322,
        "tknc:3": 0.7373,
        "nc:0.5": 0.9153,
        "nc:0.5:values=raw": 0.7161,
    }
    result = fuzzlens.measure(
        REFERENCE, mnist.images, profile_data=mnist_train.images[:10_000], criteria=list(expected)
    )
    assert result.neurons == 236
    assert result.coverage == pytest.approx(expected, abs=1e-4)


def test_a_flat_layer_is_inactive():
    assert feed(new_tracker(["nc:0"]), torch.ones(2, 13)) == [[0, 0]]


def test_rows_that_do_not_count_may_hold_anything():
    values = torch.tensor([[torch.nan] * 13, [torch.inf] * 13, [-torch.inf] * 13])
    assert not np.any(feed(new_tracker(), values, [False] * 3))


def test_serial_numbers_start_again_before_they_overflow():
    tracker = new_tracker(["kmnc:4"])
    tracker.criteria["kmnc:4"]._serial = 2**31 - 4
    assert feed(tracker, torch.zeros(2, 13)) == [[12, 0]]
    assert feed(tracker, torch.tensor([[0.0], [1.5]]).expand(2, 13)) == [[0, 12]]


def test_a_table_too_large_for_memory_is_refused():
    wide = [Layer("wide", "Linear", 30_000, 1)]
    with pytest.raises(SettingsError, match="Use k = 8333 or less"):
        track(["kmnc:100000"], wide)


class PositiveByMask(CellCriterion):
    """A user's criterion, with a cell for each neuron that has been positive."""

    def update(self, reading, counted):
        return self._claim_mask(reading.neurons > 0, counted)

    def objective(self, reading, targets):
        return reading.neurons.gather(1, targets)


class PositiveByIndices(PositiveByMask):
    def update(self, reading, counted):
        cells = torch.arange(self._size).expand_as(reading.neurons)
        return self._claim_indices(cells, (reading.neurons > 0) & counted[:, None])


@pytest.mark.parametrize("criterion_class", [PositiveByMask, PositiveByIndices])
def test_a_users_criterion_can_rely_on_the_helpers_of_its_base_class(criterion_class):
    criterion = criterion_class(NcSettings(), NeuronSpace(LAYERS[:1], None, CPU), cells=3)
    values = torch.tensor([[1.0, 0, 0], [0, 1, 0], [1, 0, 1]])
    gains = criterion.update(Reading(values, values), counted=torch.tensor([True, False, True]))
    assert gains.tolist() == [1, 0, 1]
    assert criterion.covered.tolist() == [True, False, True]
    assert criterion._any_vacant(torch.tensor([0, 0]), 3, chances=torch.tensor([0.0, 0.99])).tolist() == [1, 1]
