from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fuzzlens.stats import ranks
from fuzzlens.stats.ranks import MeanEstimate, holm, least_p, rank_sum_test, superiorities

SAMPLES = st.lists(st.integers(0, 5), min_size=2, max_size=5).map(np.array)


@pytest.mark.parametrize(("size", "method"), [(5, "exact"), (12, "exact"), (40, "asymptotic")])
def test_one_stratum_is_mann_and_whitneys_test(size, method):
    first, second = np.random.default_rng(size).normal([[0.7], [0]], size=(2, size))
    expected = stats.mannwhitneyu(first, second, method=method, use_continuity=False)
    assert rank_sum_test([(first, second)]) == pytest.approx(expected.pvalue)


@given(SAMPLES, SAMPLES)
def test_ties_get_the_exact_permutation_p_value(first, second):
    def deviation(x, y, axis):
        wins = stats.mannwhitneyu(x, y, axis=axis, method="asymptotic").statistic
        return abs(wins - len(first) * len(second) / 2)

    expected = stats.permutation_test((first, second), deviation, alternative="greater", n_resamples=np.inf)
    assert rank_sum_test([(first, second)]) == pytest.approx(expected.pvalue)


def share_won(first, second):
    """A12 by its definition."""
    pairs = list(product(first, second))
    wins = [(a, b) for a, b in pairs if a > b]
    ties = [(a, b) for a, b in pairs if a == b]
    return (len(wins) + len(ties) / 2) / len(pairs)


@given(st.lists(st.lists(st.tuples(SAMPLES, SAMPLES), min_size=1, max_size=3), max_size=3))
def test_superiority_is_the_share_of_pairs_won_whatever_the_samples_sizes(comparisons):
    expected = [np.mean([share_won(first, second) for first, second in strata]) for strata in comparisons]
    assert superiorities(comparisons) == pytest.approx(expected)


def test_minus_infinity_loses_to_everything_but_itself():
    assert superiorities([[(np.array([-np.inf, 1]), np.array([-np.inf, 0]))]]) == [2.5 / 4]


def test_strata_are_ranked_apart():
    low = np.array([1, 2])
    high = np.array([3, 4])
    agreeing = [(high, low), (high + 100, low + 100)]
    opposed = [(high, low), (low + 100, high + 100)]
    assert rank_sum_test(agreeing) == pytest.approx(2 / 36)
    assert least_p(agreeing) == pytest.approx(2 / 36)
    assert rank_sum_test(opposed) == pytest.approx(1)


def test_holm_on_paper():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])


def test_the_interval_is_students():
    values = np.array([3.0, 5, 4, 9, 7])
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    estimate = ranks.estimate(values)
    assert estimate.mean - estimate.margin == pytest.approx(low)
    assert estimate.mean + estimate.margin == pytest.approx(high)
    assert ranks.estimate(values[:1]).margin is None


def test_equal_values_have_an_interval_of_no_width():
    assert ranks.estimate(np.full(5, 3.0)) == MeanEstimate(mean=3, margin=0)
