"""Two layers of two neurons, small enough to work out on paper; then the definitions as plain sets."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fuzzlens
from fuzzlens.errors import SettingsError
from fuzzlens.records import Layer
from tests.helpers import feed, track

NAMES = ["ssc", "svc", "vsc", "vvc"]
RATIOS = {"svc": 2, "vvc": 5}


def layers(*widths):
    return [Layer(f"layer{place}", "Linear", width, 1) for place, width in enumerate(widths)]


@pytest.mark.parametrize(
    ("mutant", "gains"),
    [
        ([1, 1, 1, 1], [0, 0, 0, 0]),
        ([-1, 1, -1, 1], [1, 0, 0, 0]),  # one condition flips, and one decision with it
        ([-1, 1, -1, -1], [2, 0, 0, 0]),
        ([-1, 1, 2, -1], [1, 1, 0, 0]),
        ([-1, 1, 1.9, 0.5], [0, 1, 0, 0]),  # 1.9 is short of the ratio, and a half meets it
        ([-1, -1, -1, 9], [0, 0, 0, 0]),  # two conditions flip, so neither is the cause
        ([3, 1, -1, 1], [0, 0, 1, 0]),
        ([3, 1, 5, 4], [0, 0, 0, 1]),
        ([1, 1, -9, 0.1], [0, 0, 1, 1]),  # a flip is no change of value, however large
    ],
)
def test_one_pair_on_paper(mutant, gains):
    tracker = track(NAMES, layers(2, 2))
    assert feed(tracker, [mutant, mutant], parents=[[1] * 4] * 2) == [[gain, 0] for gain in gains]
    ssc, svc, vsc, vvc = gains
    assert tracker.compute() == {"ssc": ssc / 4, "svc": svc / 4, "vsc": vsc / 2, "vvc": vvc / 2}


def changed_sign(before, after):
    return (before > 0) != (after > 0)


def changed_as_a_decision(name, before, after):
    if name not in RATIOS:
        return changed_sign(before, after)
    smaller, larger = sorted([abs(before), abs(after)])
    return not changed_sign(before, after) and larger > 0 and larger >= RATIOS[name] * smaller


def cells_hit(name, parent, mutant):
    """The criterion's definition, for layers of three, two and four neurons."""
    hit = set()
    for conditions, decisions in pairwise([range(3), range(3, 5), range(5, 9)]):
        flipped = [neuron for neuron in conditions if changed_sign(parent[neuron], mutant[neuron])]
        decided = [neuron for neuron in decisions if changed_as_a_decision(name, parent[neuron], mutant[neuron])]
        if name in ("ssc", "svc") and len(flipped) == 1:
            hit.update(product(flipped, decided))
        if name in ("vsc", "vvc") and not flipped:
            hit.update(decided)
    return hit


# Mostly positive values, so that a layer often has no change of sign, or just one.
@given(arrays(np.int8, (2, 20, 9), elements=st.integers(-2, 7), fill=st.nothing()), st.integers(1, 20))
def test_each_gain_is_exact_whatever_the_batch_size(values, batch):
    parents, mutants = values
    tracker = track(NAMES, layers(3, 2, 4))
    batches = [slice(start, start + batch) for start in range(0, 20, batch)]
    gains_by_criterion = np.hstack([feed(tracker, mutants[rows], parents=parents[rows]) for rows in batches])
    for name, gains in zip(NAMES, gains_by_criterion.tolist(), strict=True):
        covered = set()
        expected = []
        for parent, mutant in zip(parents.tolist(), mutants.tolist(), strict=True):
            hit = cells_hit(name, parent, mutant)
            expected.append(len(hit - covered))
            covered |= hit
        assert gains == expected, name
    assert tracker.cells == {"ssc": 14, "svc": 14, "vsc": 6, "vvc": 6}


def test_slack_lets_a_share_of_a_wide_layer_flip():
    mutant = [-1, -1, *[1] * 18, -1]
    assert feed(track(["ssc:0", "ssc:0.1"], layers(20, 1)), [mutant], parents=[[1] * 21]) == [[0], [2]]


def test_what_cannot_be_paired_is_refused():
    with pytest.raises(SettingsError, match=r"400,000,000 cells.*Use vsc or vvc"):
        track(["ssc"], layers(20_000, 20_000))
    with pytest.raises(SettingsError, match="needs two layers"):
        track(["vvc"], layers(3))
    with pytest.raises(SettingsError, match="Track it in a campaign"):
        fuzzlens.measure("lenet1", "mnist:test", criteria="ssc")
