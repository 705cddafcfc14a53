"""DeepCT's t-way coverage, against its definition."""

import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzlens.coverage.combinations import sample_combinations
from fuzzlens.errors import SettingsError
from fuzzlens.records import Layer
from tests.helpers import feed, track


def layers_of(*widths):
    return [Layer(f"layer{number}", "linear", width, axis=1) for number, width in enumerate(widths)]


def counts_by_definition(neurons, widths, t):
    """The patterns seen, and the combinations that have shown them all."""
    seen = []
    for layer in np.split(neurons > 0, np.cumsum(widths)[:-1], axis=1):
        for members in combinations(range(layer.shape[1]), t):
            seen.append(len({tuple(row) for row in layer[:, members]}))
    return sum(seen), seen.count(2**t)


@settings(max_examples=25, deadline=None)
@given(t=st.integers(1, 3), seed=st.integers(0, 1000), split=st.integers(1, 19))
def test_each_input_gains_what_the_definition_says_across_a_restore(t, seed, split):
    widths = (5, 2, 4)
    rng = np.random.default_rng(seed)
    neurons = rng.normal(size=(20, sum(widths)))
    counted = rng.random(20) < 0.8
    spellings = [f"tway_dense:{t}", f"tway_sparse:{t}"]
    first = track(spellings, layers_of(*widths))
    early = feed(first, neurons[:split], counted[:split])
    second = track(spellings, layers_of(*widths))
    second.restore(first.state())
    late = feed(second, neurons[split:], counted[split:])

    expected = np.array([counts_by_definition(neurons[:end][counted[:end]], widths, t) for end in range(1, 21)])
    assert np.array_equal(np.hstack([early, late]).cumsum(1).T, expected)
    total = sum(math.comb(width, t) for width in widths)
    assert list(second.compute().values()) == pytest.approx(expected[-1] / [total * 2**t, total])
    assert second.notes == []


@pytest.mark.parametrize(("width", "t"), [(30, 2), (2048, 3), (10, 6)])
def test_a_sample_has_no_repeat_and_is_the_same_every_time(width, t):
    sample = sample_combinations(width, t, limit=200)
    assert len({frozenset(members) for members in sample.tolist()}) == 200
    assert (np.diff(sample, axis=1) > 0).all()
    assert np.array_equal(sample, sample_combinations(width, t, limit=200))


def test_a_sample_estimates_the_whole_and_says_so():
    neurons = np.random.default_rng(0).normal(size=(8, 100))
    whole = track(["tway_sparse"], layers_of(100))
    sampled = track(["tway_sparse:combinations=1000"], layers_of(100))
    feed(whole, neurons)
    feed(sampled, neurons)
    assert list(sampled.compute().values()) == pytest.approx(list(whole.compute().values()), abs=0.04)
    assert "1,000 of this model's 4,950 combinations" in sampled.notes[0]


def test_layers_that_are_all_too_narrow_are_refused():
    with pytest.raises(SettingsError, match="at least 3 neurons"):
        track(["tway_dense:3"], layers_of(2, 2))
