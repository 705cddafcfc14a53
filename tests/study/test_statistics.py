import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fuzzlens.study import statistics

SAMPLES = st.lists(st.integers(0, 5), min_size=2, max_size=5).map(np.array)


def test_one_stratum_is_mann_and_whitneys_test():
    for size, method in ((5, "exact"), (12, "exact"), (40, "asymptotic")):
        a, b = np.random.default_rng(size).normal([[0.7], [0]], size=(2, size))
        expected = stats.mannwhitneyu(a, b, method=method, use_continuity=False)
        assert statistics.rank_sum_test([(a, b)]) == pytest.approx(expected.pvalue)
        assert statistics.superiority([(a, b)]) == pytest.approx(expected.statistic / size**2)


@given(SAMPLES, SAMPLES)
def test_ties_get_the_exact_permutation_p_value(a, b):
    def offset(x, y, axis):
        return abs(stats.mannwhitneyu(x, y, axis=axis, method="asymptotic").statistic - len(a) * len(b) / 2)

    expected = stats.permutation_test((a, b), offset, alternative="greater", n_resamples=np.inf).pvalue
    assert statistics.rank_sum_test([(a, b)]) == pytest.approx(expected)


def test_strata_are_ranked_apart():
    low, high = (np.array([3, 4]), np.array([1, 2])), (np.array([103, 104]), np.array([101, 102]))
    assert statistics.rank_sum_test([low, high]) == pytest.approx(2 / 36) == statistics.least_p([low, high])
    assert statistics.rank_sum_test([low, high[::-1]]) == pytest.approx(1)


def test_holm_on_paper():
    assert statistics.holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])


def test_the_interval_is_students():
    values = np.array([3.0, 5, 4, 9, 7])
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    estimate = statistics.estimate(values)
    assert (estimate.mean - estimate.margin, estimate.mean + estimate.margin) == pytest.approx((low, high))
    assert statistics.estimate(values[:1]).margin is None
