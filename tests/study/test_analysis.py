"""Verdicts on made-up results whose truth is known, and the bundled example."""

import csv
import io

import numpy as np
import pytest

from fuzzlens.settings import files
from fuzzlens.study.analysis import Analysis, Study, example
from fuzzlens.study.measures import MEASURES
from fuzzlens.study.results import cell_rows, everything
from fuzzlens.study.settings import Arm, StudySettings
from fuzzlens.study.store import CellResult
from fuzzlens.study.verdicts import verdicts
from fuzzlens.views.csv_tables import rows_to_csv

GRID = {"strategies": "dlfuzz", "criteria": ["nbc", "snac", "tknp"], "models": ["lenet1", "lenet4", "lenet5"]}
SETTINGS = StudySettings.build(GRID)
ARMS = 6  # three baselines, and three guides


def made_up(bonus, seed=0, settings=SETTINGS):
    """A study in which every arm finds the same, but for noise, a large effect of the model, and its guide's bonus."""
    rng = np.random.default_rng(seed)
    results = []
    for number, cell in enumerate(settings.cells):
        model_effect = 500 * (1 + settings.models.index(cell.model))
        found = max(0, model_effect + rng.normal(bonus.get(cell.arm.guide, 0), 10))
        result = CellResult(
            cell=number,
            device="cpu",
            inputs=1,
            passes=1,
            seconds=2.0,
            seeds_broken=1,
            class_pairs=1,
            distance=None,
            failures=[0, found],
            found=[0, found],
            coverage={"nbc": [0.25, 0.5], "snac": [0.5, 0.55], "tknp:1": [10, 30]},
        )
        results.append(result)
    return Study(settings, results)


def verdict(study, measure="confirmed"):
    return " ".join(verdicts(Analysis(study, MEASURES[measure]))["DLFuzz"])


def test_a_real_difference_is_named():
    said = verdict(made_up({"snac": 50, "nbc": -50}))
    assert "without coverage: clearly better with snac; clearly worse with nbc; no clear difference with tknp:1" in said
    assert "snac is clearly the best criterion" in said


def test_two_equal_leaders_are_not_told_apart():
    said = verdict(made_up({"snac": 50, "nbc": 50}))
    assert "ranks first, clearly ahead of tknp:1, with no clear difference from" in said


@pytest.mark.slow
def test_noise_is_rarely_called_a_difference():
    false_alarms = 0
    false_alarms_without_correction = 0
    for seed in range(100):
        analysis = Analysis(made_up({}, seed), MEASURES["confirmed"])
        family = [comparison for comparison in analysis.comparisons if comparison.family == "criteria"]
        if any(comparison.outcome != "no clear difference" for comparison in family):
            false_alarms += 1
        if any(comparison.p < 0.05 for comparison in family):
            false_alarms_without_correction += 1
    assert false_alarms <= 8
    assert false_alarms_without_correction > 8


def test_no_difference_is_said_plainly():
    assert "No clear difference between the criteria." in verdict(made_up({}))


def test_too_few_repeats_are_said_however_large_the_gap():
    settings = StudySettings.build(GRID | {"repeats": 3, "models": "lenet5"})
    assert "too few repeats" in verdict(made_up({"snac": 400}, settings=settings))


def test_less_time_is_better_and_finding_nothing_is_worst():
    said = verdict(made_up({"snac": 100, "nbc": -10_000}), "milliseconds")
    assert "clearly better with snac; clearly worse with nbc" in said


def test_shares_rise_in_points_and_counts_in_their_own_unit():
    study = made_up({})
    own = Analysis(study, MEASURES["coverage"])
    mean = Analysis(study, MEASURES["mean_coverage"])
    assert [own.estimate(Arm("random"), name).mean for name in own.criteria] == pytest.approx([25, 5, 20])
    assert [own.measure.unit(name) for name in own.criteria] == ["points", "points", "patterns"]
    assert mean.estimate(Arm("random")).mean == pytest.approx(15)
    assert "criteria" not in {comparison.family for comparison in own.comparisons}


@pytest.mark.parametrize("done", [0, 1, 4, 18, 25])
def test_an_unfinished_study_never_mixes_unequal_sets_of_models(done):
    whole = made_up({})
    study = Study(whole.settings, whole.results[:done])
    analysis = Analysis(study, MEASURES["confirmed"])
    estimates = [analysis.estimate(arm) for arm in study.settings.arms]
    means = [estimate.mean for estimate in estimates if estimate]
    arms_done_on_every_model = min(ARMS, done // len(study.settings.models))
    assert means == pytest.approx([1000] * arms_done_on_every_model, abs=30)
    assert len(everything(study)["cells"]) == done


def test_a_name_stays_text_in_the_csv():
    study = made_up({}, settings=StudySettings.build(GRID | {"models": "=cmd,x.py:build", "repeats": 1}))
    row = next(csv.DictReader(io.StringIO(rows_to_csv(cell_rows(study)).decode())))
    assert row["model"] == "'=cmd,x.py:build"
    assert row["distance"] == ""
    assert row["tknp:1 count gained"] == "20.0"


def test_the_example_is_the_whole_of_its_recipe():
    study = example()
    assert study.settings == StudySettings.build(
        files.read_values("example", files.STUDIES) | {"loading_rules": study.settings.loading_rules}
    )
    assert [result.cell for result in study.results] == list(range(len(study.settings.cells)))
    assert study.settings.repeats == 5
    assert study.settings.models == ("lenet1", "lenet4", "lenet5")
