"""Verdicts on made-up results whose truth is known, and the bundled example."""

import csv
import io

import numpy as np
import pytest

from fuzzlens.export import rows_to_csv
from fuzzlens.records import CellResult
from fuzzlens.settings import files
from fuzzlens.settings.study import Arm, StudySettings
from fuzzlens.study import tables
from fuzzlens.study.analysis import Analysis, Study, example
from fuzzlens.study.measures import MEASURES
from fuzzlens.study.verdicts import verdicts


def made_up(bonus, seed=0, **values):
    """Every arm finds the same, but for noise, a large effect of the model, and the `bonus` of its guide."""
    grid = {"strategies": "dlfuzz", "criteria": ["nbc", "snac", "tknp"], "models": ["lenet1", "lenet4", "lenet5"]}
    settings, rng, results = StudySettings.build(grid | values), np.random.default_rng(seed), []
    for number, (_, arm, model) in enumerate(settings.cells):
        found = max(0, 500 * (1 + settings.models.index(model)) + rng.normal(bonus.get(arm.guide, 0), 10))
        coverage = {"nbc": [0.25, 0.5], "snac": [0.5, 0.55], "tknp:1": [10, 30]}
        results.append(CellResult(number, "cpu", 1, 1, 2.0, 1, 1, None, [0, found], [0, found], coverage))
    return Study(settings, results)


def verdict(study, measure="confirmed"):
    return " ".join(verdicts(Analysis(study, MEASURES[measure]))["DLFuzz"])


def test_a_real_difference_is_named():
    said = verdict(made_up({"snac": 50, "nbc": -50}))
    assert "without coverage: clearly better with snac; clearly worse with nbc; no clear difference with tknp:1" in said
    assert "snac is clearly the best criterion" in said
    assert "ranks first, clearly ahead of tknp:1, with no clear difference from" in verdict(
        made_up({"snac": 50, "nbc": 50})
    )


def test_noise_is_rarely_called_a_difference():
    analyses = (Analysis(made_up({}, seed), MEASURES["confirmed"]) for seed in range(100))
    families = [[each for each in analysis.comparisons if each.family == "criteria"] for analysis in analyses]
    assert sum(any(each.outcome != "no clear difference" for each in family) for family in families) <= 8
    assert sum(any(each.p < 0.05 for each in family) for family in families) > 8
    assert "No clear difference between the criteria." in verdict(made_up({}))


def test_too_few_repeats_are_said_however_large_the_gap():
    assert "too few repeats" in verdict(made_up({"snac": 400}, repeats=3, models="lenet5"))


def test_less_time_is_better_and_finding_nothing_is_worst():
    said = verdict(made_up({"snac": 100, "nbc": -10_000}), "milliseconds")
    assert "clearly better with snac; clearly worse with nbc" in said


def test_shares_rise_in_points_and_counts_in_their_own_unit():
    study = made_up({})
    own, mean = Analysis(study, MEASURES["coverage"]), Analysis(study, MEASURES["mean_coverage"])
    assert [own.estimate(Arm("random"), name).mean for name in own.criteria] == pytest.approx([25, 5, 20])
    assert [own.measure.unit(name) for name in own.criteria] == ["points", "points", "patterns"]
    assert mean.estimate(Arm("random")).mean == pytest.approx(15)
    assert not any(each.family == "criteria" for each in own.comparisons)


@pytest.mark.parametrize("done", [0, 1, 4, 18, 25])
def test_an_unfinished_study_never_mixes_unequal_sets_of_models(done):
    whole = made_up({})
    study = Study(whole.settings, whole.results[:done])
    analysis = Analysis(study, MEASURES["confirmed"])
    estimates = [each for arm in study.settings.arms if (each := analysis.estimate(arm))]
    assert [each.mean for each in estimates] == pytest.approx([1000] * min(6, done // 3), abs=30)
    assert len(tables.everything(study)["cells"]) == done


def test_a_name_stays_text_in_the_csv():
    study = made_up({}, models=["=cmd,x.py:build"], repeats=1)
    rows = list(csv.DictReader(io.StringIO(rows_to_csv(tables.cell_rows(study)).decode())))
    assert (rows[0]["model"], rows[0]["distance"], rows[0]["tknp:1 count gained"]) == ("'=cmd,x.py:build", "", "20.0")


def test_the_example_is_the_whole_of_its_recipe():
    study = example()
    assert study.settings == StudySettings.build(files.read_values("example", files.STUDIES))
    assert [result.cell for result in study.results] == list(range(len(study.settings.cells)))
    assert (study.settings.repeats, study.settings.models) == (5, ("lenet1", "lenet4", "lenet5"))
