"""The batched criteria against their definitions, written here as plain sets, and against other tools' values."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fuzzlens
from fuzzlens.coverage import Profile
from fuzzlens.errors import SettingsError
from fuzzlens.records import Layer
from tests.helpers import REFERENCE, feed, track

LAYERS = [Layer("a", "Linear", 3, 1), Layer("b", "Linear", 10, 1)]
GROUPS = [range(3), range(3, 13)]
LOW, HIGH, STD = np.full(13, -2.0), np.array([-2.0] + [2.0] * 12), np.array([0.0] + [2.0] * 12)  # neuron 0 is dead
PROFILE = Profile.of(*(torch.tensor(each, dtype=torch.float32) for each in (LOW, HIGH, STD)), LAYERS)


def top(row, group, k):
    return frozenset(sorted(group, key=lambda n: (-row[n], n))[:k])


def scaled(row, n):
    values = [row[m] for group in GROUPS if n in group for m in group]
    return (row[n] - min(values)) / (max(values) - min(values)) if max(values) > min(values) else 0


def sections(row, k, sigma=0):
    low, high = LOW - sigma * STD, HIGH + sigma * STD
    live = (n for n in range(1, 13) if low[n] <= row[n] <= high[n])
    return {(n, min(k - 1, int((row[n] - low[n]) / (high[n] - low[n]) * k))) for n in live}


def corners(row, sigma=0):
    below = {(n, "low") for n in range(13) if row[n] < LOW[n] - sigma * STD[n]}
    return below | {(n, "high") for n in range(13) if row[n] > HIGH[n] + sigma * STD[n]}


def both_corners(cells):
    return sum((n, "low") in cells and (n, "high") in cells for n in range(13))


DEFINITIONS = {  # spelling: the cells that a row hits, how a set of cells is counted, and the denominator
    "nc:0.5": (lambda row: {n for n in range(13) if scaled(row, n) > 0.5}, len, 13),
    "nc:1:values=raw": (lambda row: {n for n in range(13) if row[n] > 1}, len, 13),
    "kmnc:4": (lambda row: sections(row, 4), len, 52),
    "kmnc:8:sigma=1": (lambda row: sections(row, 8, 1), len, 104),
    "nbc": (corners, len, 26),
    "nbc:0.5": (lambda row: corners(row, 0.5), len, 26),
    "nbc:corners=both": (corners, both_corners, 13),
    "snac": (lambda row: {cell for cell in corners(row) if cell[1] == "high"}, len, 13),
    "snac:0.5": (lambda row: {cell for cell in corners(row, 0.5) if cell[1] == "high"}, len, 13),
    "tknc:2": (lambda row: {n for group in GROUPS for n in top(row, group, 2)}, len, 13),
    "tknc:9": (lambda row: {n for group in GROUPS for n in top(row, group, 9)}, len, 13),
    "tknp:2": (lambda row: {tuple(top(row, group, 2) for group in GROUPS)}, len, 1),
}


def tracker(spellings=DEFINITIONS):
    return track(spellings, LAYERS, PROFILE)


@given(
    arrays(np.int8, (24, 13), elements=st.integers(-8, 8), fill=st.nothing()),
    arrays(bool, 24, fill=st.nothing()),
    st.integers(1, 24),
)
def test_each_gain_is_exact_whatever_the_batch_size_and_across_a_restore(halves, counted, batch):
    values, gains, current = torch.tensor(halves / 2, dtype=torch.float32), [], tracker()
    for start in range(0, 24, batch):
        gains.append(feed(current, values[start : start + batch], counted[start : start + batch]))
        if start % 2:
            state, current = current.state(), tracker()
            current.restore(state)
    for (spelling, (hit, count, total)), got in zip(
        DEFINITIONS.items(), np.concatenate(gains, 1).tolist(), strict=True
    ):
        cells, totals = set(), [0]
        for row, counts in zip(values.tolist(), counted, strict=True):
            cells |= hit(row) if counts else set()
            totals.append(count(cells))
        assert got == np.diff(totals).tolist(), spelling
        assert current.compute()[spelling] == totals[-1] / total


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
    assert feed(tracker(["nc:0"]), torch.ones(2, 13)) == [[0, 0]]


def test_rows_that_do_not_count_may_hold_anything():
    values = torch.tensor([[torch.nan] * 13, [torch.inf] * 13, [-torch.inf] * 13])
    assert not np.any(feed(tracker(), values, [False] * 3))


def test_serial_numbers_start_again_before_they_overflow():
    current = tracker(["kmnc:4"])
    current.criteria["kmnc:4"]._serial = 2**31 - 4
    assert feed(current, torch.zeros(2, 13)) == [[12, 0]]
    assert feed(current, torch.tensor([[0.0], [1.5]]).expand(2, 13)) == [[0, 12]]


def test_a_table_too_large_for_memory_is_refused():
    wide = [Layer("wide", "Linear", 30_000, 1)]
    with pytest.raises(SettingsError, match="Use k = 8333 or less"):
        track(["kmnc:100000"], wide)
