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
    assert list(tracker.compute().values()) == [gains[0] / 4, gains[1] / 4, gains[2] / 2, gains[3] / 2]


def cells(name, parent, mutant):
    flipped = [(a > 0) != (b > 0) for a, b in zip(parent, mutant, strict=True)]
    sizes = [sorted(map(abs, pair)) for pair in zip(parent, mutant, strict=True)]
    ratio, hit = {"svc": 2, "vvc": 5}.get(name), set()
    for conditions, decisions in pairwise([range(3), range(3, 5), range(5, 9)]):
        changed = [n for n in conditions if flipped[n]]
        decided = [
            n for n in decisions if (not flipped[n] and 0 < sizes[n][1] >= ratio * sizes[n][0] if ratio else flipped[n])
        ]
        if len(changed) == (name[0] == "s"):
            hit |= set(product(changed or [None], decided))
    return hit


@given(arrays(np.int8, (2, 20, 9), elements=st.integers(-2, 7), fill=st.nothing()), st.integers(1, 20))
def test_each_gain_is_exact_whatever_the_batch_size(values, batch):
    (parents, mutants), tracker = values, track(NAMES, layers(3, 2, 4))
    parts = [slice(start, start + batch) for start in range(0, 20, batch)]
    gains = np.concatenate([feed(tracker, mutants[part], parents=parents[part]) for part in parts], 1)
    for name, got in zip(NAMES, gains.tolist(), strict=True):
        hits = [cells(name, *pair) for pair in zip(parents.tolist(), mutants.tolist(), strict=True)]
        assert got == [len(hit.difference(*hits[:row])) for row, hit in enumerate(hits)]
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
