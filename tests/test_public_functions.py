"""Each public function has an example that runs, and typed options that are its settings."""

import doctest
import inspect
from typing import get_args

import pytest

import fuzzlens
from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.campaign.settings import Budget, CampaignSettings
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.scorecards.settings import ScorecardSettings

FUNCTIONS = [name for name in fuzzlens.__all__ if inspect.isfunction(getattr(fuzzlens, name))]


@pytest.mark.slow
@pytest.mark.usefixtures("forget_components")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = doctest.DocTestFinder().find(getattr(fuzzlens, name), globs={})
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried > 0
    assert failed == 0


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("fuzz", [CampaignSettings, Budget]),
        ("scorecard", [ScorecardSettings]),
        ("diff", [DiffSettings]),
        ("repair", [RepairSettings]),
        ("assess", [AssessmentSettings]),
    ],
)
def test_the_typed_options_are_the_settings(name, settings):
    parameters = inspect.signature(getattr(fuzzlens, name)).parameters
    (options,) = get_args(parameters["options"].annotation)
    fields = {field for owner in settings for field in owner.model_fields}
    fields -= set(getattr(settings[0], "unused", ()))
    assert set(options.__annotations__) <= fields
    assert fields - set(options.__annotations__) - set(parameters) <= {"data", "new_model", "model", "loading_rules"}
