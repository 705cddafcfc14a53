"""Gaps in a test set, where a kind of image is left out and where none is."""

import numpy as np
import pytest
import torch

from fuzzlens.coverage.gaps import find_gaps, searched_columns
from fuzzlens.models.pixels import to_device
from tests.helpers import CPU


@pytest.fixture(scope="module")
def neurons(lenet5, mnist):
    values = lenet5.read(to_device(mnist.images[:4000], CPU)).neurons
    return {name: values[:, columns] for name, columns in searched_columns(lenet5.layers).items()}


def gaps_between(neurons, train, test):
    return find_gaps(*({name: values[rows] for name, values in neurons.items()} for rows in (train, test)))


@pytest.mark.parametrize("kind", ["bold", "thin", "fives"])
def test_a_kind_that_is_left_out_is_the_first_gap(neurons, mnist, kind):
    ink = mnist.images[:4000].mean((1, 2, 3))
    is_of_kind = {"bold": ink > np.quantile(ink, 0.92), "thin": ink < np.quantile(ink, 0.08)}.get(
        kind, mnist.labels[:4000] == 5
    )
    train, test = np.random.default_rng(0).permutation(4000)[:2000].reshape(2, -1)
    first, *_ = gaps_between(neurons, train, test[~is_of_kind[test]])
    assert is_of_kind[train[first.rows[:10]]].sum() >= 9
    assert first.test_images < first.expected / 5


@pytest.mark.slow
def test_with_nothing_left_out_a_gap_is_seldom_claimed(neurons):
    splits = (np.random.default_rng(seed).permutation(4000) for seed in range(20))
    assert sum(bool(gaps_between(neurons, rows[:300], rows[300:500])) for rows in splits) <= 2


@pytest.mark.parametrize(("train", "test"), [(300, 300), (300, 1), (3, 2)])
def test_ties_and_tiny_sets_are_no_gap(train, test):
    assert find_gaps({"dead": torch.zeros(train, 4)}, {"dead": torch.zeros(test, 4)}) == []
