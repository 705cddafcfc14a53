import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import optimize, stats

from benchmarks.simulated_answers import CONDITIONS, simulate_pair
from fuzzlens.diffs.results import compare_models
from fuzzlens.stats.paired import Verdict, compare, tango_interval

answers = arrays(bool, (2, 12, 3))


def score_statistic(fixed, broken, pairs, difference):
    """The score statistic, with the share of broken pairs found by SciPy's optimiser and not by a formula."""

    def surprise(share):
        chances = [share + difference, share, 1 - 2 * share - difference]
        return -stats.multinomial.logpmf([fixed, broken, pairs - fixed - broken], pairs, chances)

    bounds = (max(0, -difference), (1 - difference) / 2)
    share = optimize.minimize_scalar(surprise, bounds=bounds, options={"xatol": 1e-10}).x
    return (fixed - broken - pairs * difference) / np.sqrt(pairs * (2 * share + difference * (1 - difference)))


@pytest.mark.parametrize(("fixed", "broken", "pairs"), [(7, 1, 21), (0, 0, 50), (0, 9, 40), (86, 150, 1600)])
def test_the_interval_ends_where_the_score_test_rejects(fixed, broken, pairs):
    low, high = tango_interval(np.array(fixed), np.array(broken), np.array(pairs), 0.05)
    assert score_statistic(fixed, broken, pairs, low) == pytest.approx(1.96, abs=1e-3)
    assert score_statistic(fixed, broken, pairs, high) == pytest.approx(-1.96, abs=1e-3)


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 30), st.integers(1, 30))
def test_a_change_is_clear_exactly_when_mcnemars_test_rejects(fixed, broken):
    old = np.repeat([False, True, True], [fixed, broken, 40])
    new = np.repeat([True, False, True], [fixed, broken, 40])
    change = compare(old, new)
    assert change.fixed == fixed
    assert change.broken == broken
    assert (change.is_better or change.is_worse) == (stats.chisquare([fixed, broken]).pvalue < 0.05)


@settings(max_examples=40, deadline=None)
@given(answers)
def test_swapping_the_models_mirrors_the_interval(both):
    forwards = compare(both[0], both[1]).difference
    backwards = compare(both[1], both[0]).difference
    assert -1 <= forwards.low <= forwards.value <= forwards.high <= 1
    assert forwards.low == pytest.approx(-backwards.high)
    assert forwards.value == pytest.approx(both[1].mean() - both[0].mean())


def test_identical_copies_of_an_image_count_once():
    old, new, _ = simulate_pair(0, 200)
    once = compare(old[:, 0], new[:, 0]).difference
    repeated = compare(old[:, [0] * 30], new[:, [0] * 30]).difference
    assert repeated.low == pytest.approx(once.low)
    assert repeated.high == pytest.approx(once.high)


def test_the_interval_of_a_mean_over_copies_holds_the_true_difference():
    old, new, _ = simulate_pair(1, 30_000, loss=(CONDITIONS[0], 0.5))
    old = old[:, 1:6]
    new = new[:, 1:6]
    truth = new.mean() - old.mean()
    samples = np.arange(30_000).reshape(500, 60)
    intervals = [compare(old[rows], new[rows]).difference for rows in samples]
    assert 0.94 <= np.mean([interval.low <= truth <= interval.high for interval in intervals]) <= 0.995


def test_against_a_reference_the_interval_is_wilsons():
    change = compare(np.ones(200, bool), np.arange(200) >= 6, old_is_reference=True)
    expected = stats.binomtest(6, 200).proportion_ci(method="wilson")
    assert change.difference.low == pytest.approx(-expected.high)
    assert change.difference.high == pytest.approx(-expected.low)


def test_a_model_against_itself_shows_no_clear_difference():
    right, _, labels = simulate_pair(2, 300)
    comparison = compare_models(right, right, labels, CONDITIONS)
    assert comparison.verdict == "no clear difference"
    assert all(change.difference.low < 0 < change.difference.high for change in comparison.changes)


@pytest.mark.slow
def test_at_most_5_in_100_equally_good_pairs_get_another_verdict():
    pairs = (simulate_pair(seed, 300, own=(0.1, 0.5, 1.5)[seed % 3]) for seed in range(200))
    verdicts = [compare_models(*pair, CONDITIONS).verdict for pair in pairs]
    assert sum(verdict != Verdict.NO_CLEAR_DIFFERENCE for verdict in verdicts) <= 10


def test_a_regression_under_one_condition_is_found_there_and_nowhere_else():
    old, new, labels = simulate_pair(3, 300, loss=("condition_7", 0.8))
    comparison = compare_models(old, new, labels, CONDITIONS)
    assert comparison.verdict == "worse"
    assert [name for name, change in comparison.conditions.items() if change.is_worse] == ["condition_7"]
    assert compare_models(new, old, labels, CONDITIONS).verdict == "better"
    assert compare_models(old, new, labels, CONDITIONS, tolerance=0.3).verdict == "no clear difference"


def test_a_class_that_is_lost_while_the_others_gain_gives_a_mixed_verdict():
    old, new, labels = simulate_pair(4, 600)
    new = np.where((labels == 3)[:, None], False, new | old)
    comparison = compare_models(old, new, labels, CONDITIONS)
    assert comparison.verdict == "mixed"
    assert [label for label, change in comparison.classes.items() if change.is_worse] == [3]
