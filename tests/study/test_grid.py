"""Which campaigns a study stands for, and which studies are refused."""

import pytest

from fuzzlens.errors import FuzzLensError
from fuzzlens.runs import worker
from fuzzlens.study.settings import Arm, StudySettings
from fuzzlens.study.verdicts import design_warnings


def test_the_grid_always_has_its_baselines_at_an_equal_budget():
    settings = StudySettings.build({"strategies": ["deepxplore", "deephunter"], "criteria": ["nbc", "nbc", "snac"]})
    assert settings.arms[:3] == [Arm("deepxplore:weight=0"), Arm("random"), Arm("attack")]
    arms = 3 + 2 * 2
    assert len(settings.cells) == 5 * arms
    campaigns = [settings.campaign(cell) for cell in settings.cells]
    assert len({campaign.budget for campaign in campaigns}) == 1
    assert len({campaign.counted for campaign in campaigns}) == 1
    assert len({campaign.batch_size for campaign in campaigns}) == 1
    assert len({frozenset(campaign.tracked) for campaign in campaigns}) == 1
    assert [campaign.random_seed for campaign in campaigns] == [repeat for repeat in range(5) for _ in range(arms)]


def test_a_study_with_no_weighted_strategy_still_has_a_zero_weight_baseline():
    assert Arm("dlfuzz:weight=0") in StudySettings.build({"strategies": "deephunter"}).arms


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"criteria": []}, "No criterion"),
        ({"strategies": "fuzzgan"}, "overlay"),
        ({"mutators": []}, "No mutator"),
        ({"models": ["lenet1", "lenet6"]}, "Unknown model 'lenet6'"),
        ({"models": ["lenet1", "lenet4"], "weights": "w.pt"}, "Weights fit one model"),
        ({"repeats": 100, "criteria": [f"kmnc:{k}" for k in range(1, 101)]}, "over the limit of 20,000"),
        ({"scheduler": "carrier-pigeon://127.0.0.1:1"}, "Cannot reach a Dask scheduler"),
    ],
)
def test_an_impossible_study_is_refused(values, words):
    with pytest.raises(FuzzLensError, match=words):
        worker.check(StudySettings.build(values))


@pytest.mark.parametrize(("repeats", "models", "is_flagged"), [(4, 1, True), (5, 1, False), (3, 2, False)])
def test_a_study_too_small_ever_to_be_clear_is_flagged(repeats, models, is_flagged):
    # Six comparisons need p < 0.05 / 6, and the least p is 2 / C(2n, n) for each model: 0.029, 0.0079 and 0.005.
    settings = StudySettings.build({"repeats": repeats, "models": ["lenet1", "lenet4"][:models]})
    assert bool(design_warnings(settings)) == is_flagged
