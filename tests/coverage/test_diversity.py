import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fuzzlens.campaign.sentences import coverage_text
from fuzzlens.coverage import diversity
from fuzzlens.records import Layer
from tests.helpers import feed, track

PLANE = [Layer("plane", "Linear", 2, 1)]


def test_nlc_on_paper():
    tracker = track(["nlc"], PLANE)
    feed(tracker, [[1, 2], [-1, -2]])  # covariance [[1, 2], [2, 4]]
    assert tracker.compute() == {"nlc": 9 / 4}
    assert feed(tracker, [[0, 0]]) == [[0]]  # it would narrow the spread, so it is not taken
    gains = feed(tracker, [[0, 0], [3, 6]])  # x is now 1, −1, 3, of variance 8/3
    assert gains == [[0, pytest.approx(9 / 4 * (8 / 3 - 1))]]
    assert tracker.compute()["nlc"] == pytest.approx(6)


def test_nlc_adds_up_the_layers_as_numpy_does_and_never_falls():
    values = torch.randn(50, 5)
    tracker = track(["nlc"], [*PLANE, Layer("next", "Linear", 3, 1)])
    feed(tracker, values)
    layers = [values[:, :2].numpy(), values[:, 2:].numpy()]
    expected = sum(np.abs(np.cov(layer.T, bias=True)).mean() for layer in layers)
    assert tracker.compute()["nlc"] == pytest.approx(expected, rel=1e-5)
    later_gains = [feed(tracker, torch.randn(8, 5)) for _ in range(30)]
    assert np.min(later_gains) == 0
    assert tracker.compute()["nlc"] > expected


def test_nlc_says_when_it_samples():
    assert "samples 256 neurons" in track(["nlc"], [Layer("wide", "Linear", 4096, 1)]).notes[0]
    assert track(["nlc"], PLANE).notes == []


def test_novelty_on_paper():
    # The second is too near the first. The third is near only the second, which was not remembered.
    assert feed(track(["novelty:1"], PLANE), [[0, 0], [0.8, 0], [1.6, 0], [1.6, 0.5], [0, 3]]) == [[1, 0, 1, 0, 1]]


@given(arrays(np.int8, (30, 2), elements=st.integers(-4, 4), fill=st.nothing()), st.integers(1, 30))
def test_novelty_is_first_come_whatever_the_batch_size(points, batch):
    tracker = track(["novelty:1.5"], PLANE)
    (gains,) = np.hstack([feed(tracker, points[start : start + batch]) for start in range(0, 30, batch)]).tolist()
    kept = []
    expected = []
    for point in points:
        if all(np.linalg.norm(point - other) > 1.5 for other in kept):
            kept.append(point)
            expected.append(1)
        else:
            expected.append(0)
    assert gains == expected


def test_novelty_forgets_the_oldest(monkeypatch):
    monkeypatch.setattr(diversity, "MAX_VECTORS", 2)
    tracker = track(["novelty:1"], PLANE)
    feed(tracker, [[0, 0], [5, 0], [9, 0]])
    assert feed(tracker, [[0, 0], [5, 0]]) == [[1, 0]]


@pytest.mark.parametrize(("spelling", "value"), [("nlc", 0.5), ("novelty:1", 1), ("tknp:1", 1)])
def test_a_count_is_never_a_percentage(spelling, value):
    assert coverage_text(spelling, value, track([spelling], PLANE).cells)[0] == str(value)
