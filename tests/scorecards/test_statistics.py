"""Intervals, the expected accuracy, mCE and the three sentences, on answers whose true rates are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from fuzzlens.errors import SettingsError
from fuzzlens.scorecards import sentences
from fuzzlens.scorecards.entries import read_traffic
from fuzzlens.settings.conditions import COMMON_CORRUPTIONS
from fuzzlens.stats.intervals import joint_upper_bounds, mean_score, wilson
from tests.scorecards.helpers import results_of

THREE = ["fog", "snow", "frost"]
counts_of_images = st.integers(1, 5000).flatmap(lambda images: st.tuples(st.integers(0, images), st.just(images)))


def drawn(accuracies, images, seed=0):
    return np.random.default_rng(seed).random((images, len(accuracies))) < np.array(accuracies)


@given(counts_of_images)
def test_the_intervals_are_scipys(pair):
    count, images = pair
    estimate = wilson(count, images)
    assert (estimate.low, estimate.high) == pytest.approx(binomtest(count, images).proportion_ci(method="wilson"))
    (bound,) = joint_upper_bounds(np.array([count]), np.array([images]), comparisons=5)
    assert bound == pytest.approx(binomtest(count, images).proportion_ci(0.99, method="exact").high)


@pytest.mark.parametrize("images", [10, 200])
@pytest.mark.parametrize("accuracy", [0.5, 0.95])
def test_a_mean_over_severities_is_covered_although_an_images_copies_fail_together(images, accuracy):
    hardness = np.random.default_rng(0).random((1000, images, 1))
    scores = (hardness < accuracy + np.linspace(-0.04, 0.04, 5)).mean(axis=2)
    estimates = [mean_score(row.sum(), (row**2).sum(), images) for row in scores]
    assert np.mean([estimate.low <= accuracy <= estimate.high for estimate in estimates]) > 0.93


def test_the_expected_accuracy_weighs_each_cell_by_its_share_and_the_rest_as_clean():
    is_right = drawn(np.linspace(0.95, 0.2, 16), 400)
    accuracy = is_right.mean(axis=0)
    expected = results_of(is_right, THREE).expected(read_traffic(["fog=10%", "snow:2..3=0.3", "frost:5=5%"], THREE))
    by_hand = 0.55 * accuracy[0] + 0.1 * accuracy[1:6].mean() + 0.3 * accuracy[7:9].mean() + 0.05 * accuracy[15]
    assert expected.value == pytest.approx(by_hand)
    assert expected.low < by_hand < expected.high


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["fog=60%", "snow=50%"], "add up to 110%"),
        (["fog=10"], "percentage with its sign"),
        (["fog=nan"], "from 0 to 1"),
        (["fog:4..2=1%"], "the mildest first"),
        (["fog:0=1%"], "from 1 to 5"),
        (["rain=1%"], "only those measured"),
        (["fog"], "Write it as"),
    ],
)
def test_impossible_traffic_is_refused(entries, message):
    with pytest.raises(SettingsError, match=message):
        read_traffic(entries, THREE)


def test_a_model_with_alexnets_errors_has_an_mce_of_100_but_only_on_imagenet():
    errors = np.repeat(list(COMMON_CORRUPTIONS.values()), 5)
    is_right = np.arange(1000)[:, None] >= np.round(1000 * np.array([0.435, *errors]))
    assert results_of(is_right, COMMON_CORRUPTIONS, classes=1000, is_imagenet=True).mce.value == pytest.approx(100)
    assert results_of(is_right, COMMON_CORRUPTIONS, classes=1000).mce is None
    assert results_of(is_right[:, :16], THREE, classes=1000, is_imagenet=True).mce is None
    assert results_of(is_right, COMMON_CORRUPTIONS, classes=1000, is_imagenet=True, side=64).mce is None
    ten_classes = np.arange(1000) % 10
    assert results_of(is_right, COMMON_CORRUPTIONS, ten_classes, classes=1000, is_imagenet=True).mce is None


def test_the_sentences_name_the_condition_the_severity_and_the_class():
    is_right = np.ones((1000, 16), bool)
    labels = np.arange(1000) % 10
    is_right[labels == 4, 8:11] = False  # snow, from severity 3
    assert sentences.opening(results_of(is_right, THREE, labels)) == [
        "Accuracy is 100.0% on clean images, and falls most under snow (94.0%), averaged over the severities.",
        "The fall is clear from severity 3 under snow (90.0%; 90.0% at 5).",
        "Under snow at severity 3, class 4 (0.0%, most often taken for 5) suffers more than the average class.",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_no_condition_or_class_is_singled_out_by_chance(seed):
    equally_bad = sentences.opening(results_of(drawn([0.95] + [0.6] * 15, 300, seed), THREE))
    assert "overlap too much to say which is worst" in equally_bad[0]
    assert "no class clearly suffers more" in equally_bad[2]


def test_a_fall_on_a_few_images_is_not_called_clear():
    is_right = np.ones((6, 16), bool)
    is_right[:2, 1:6] = False
    assert "no condition clearly lowers it" in sentences.opening(results_of(is_right, THREE))[0]
