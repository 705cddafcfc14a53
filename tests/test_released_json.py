"""The keys that each command's `--json` had when it was released. Keys may be added, but none may go.

`report.errors` is the key `errors` of the object under `report`, or of the objects in the list there.
"""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from fuzzlens.cli import app
from fuzzlens.gan import quality
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.study.store import StudyStore
from tests.runs.helpers import unpack_released_runs


def under(parent, keys):
    return " ".join(f"{parent}.{key}" for key in keys.split())


ANY_RUN = "run kind state name reason"
CAMPAIGN = f"""
    {ANY_RUN} inputs passes seconds failures findings confirmed coverage invalid seeds_broken referee_passes non_finite
    batch_size seeds wrong_seeds neurons device model strategy
"""
STEPS = f"{ANY_RUN} step steps seconds"
TRAINING = f"{STEPS} warnings report product"
GENERATOR_SCORES = "errors label_kept drawn_as_asked spread"
GENERATOR = f"{TRAINING} {under('report', GENERATOR_SCORES)}"
REPAIRED_MODELS = "original control repaired"
REPAIR = f"""
    {TRAINING} report.unchecked report.campaign
    {under("report.accuracy.clean", REPAIRED_MODELS)}
    {under("report.accuracy.held_out", REPAIRED_MODELS)}
    {under("report.accuracy.mixed", REPAIRED_MODELS)}
    {under("report.fresh.deephunter", REPAIRED_MODELS)}
    {under("report.sizes", "taught clean held_out mixed")}
"""
MEASURES = "confirmed mean_coverage failures milliseconds seeds_broken class_pairs distance"
STUDY = f"""
    {STEPS}
    {under("cells", f"model strategy guide repeat device inputs passes seconds {MEASURES}")}
    {under("comparisons", "measure family strategy guide mean margin a12 p corrected_p outcome")}
    {under("comparisons", "other_strategy other_guide other_mean other_margin")}
    {under("verdicts", f"coverage {MEASURES}")}
"""
COVERAGE = "images neurons layers accuracy coverage cells dead notes"
CHECK = f"""
    images sampled accuracy neurons dead gradients speed shape class_names skipped notes fix likely_mapping
    {under("checks", "name status value detail")}
    {under("layers", "name kind width axis")}
    {under("groups", "label images target mostly share")}
"""
QUALITY = f"""
    judge real_errors failure_spread inception_score frechet_distance neuron_output neuron_active coverage
    {under("vitals", GENERATOR_SCORES)}
"""


def keys_in(value):
    found = set()
    if isinstance(value, list):
        for item in value:
            found |= keys_in(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            found.add(key)
            found |= {f"{key}.{inner}" for inner in keys_in(item)}
    return found


def missing(released, printed):
    return set(released.split()) - keys_in(printed)


def json_of(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def digits(tmp_path, mnist):
    np.savez(tmp_path / "digits.npz", images=mnist.images[:100], labels=mnist.labels[:100])
    return tmp_path / "digits.npz"


@pytest.fixture
def released_runs(home):
    unpack_released_runs(home)


def test_run_resume_and_repair(digits):
    run = json_of("run", "--model", "lenet1", "--data", digits, "--profile-data", digits, "--inputs", 600)
    assert not missing(CAMPAIGN, run)
    assert not missing(CAMPAIGN, json_of("resume", run["run"]))
    assert not missing(REPAIR, json_of("repair", run["run"], "--epochs", 1, "--fresh-inputs", 8))


def test_coverage(digits):
    assert not missing(COVERAGE, json_of("coverage", "--model", "lenet1", "--data", digits, "--criterion", "nc"))


def test_check(digits):
    assert not missing(CHECK, json_of("check", "--model", "lenet1", "--data", digits))


@pytest.mark.usefixtures("released_runs")
def test_runs():
    by_kind = {row["kind"]: row for row in json_of("runs")["runs"]}
    assert not missing(CAMPAIGN, by_kind["campaign"])
    assert not missing(GENERATOR, by_kind["generator"])
    assert not missing(REPAIR, by_kind["repair"])
    assert not missing(STEPS, by_kind["study"])


@pytest.mark.usefixtures("released_runs")
def test_a_study():
    """`study` and `resume` print a study in the same way, so a stored one spares running its cells."""
    (study,) = list_runs(StudyStore)
    printed = json_of("resume", study.id)
    assert not missing(STUDY, printed)
    assert "nbc points gained" in printed["cells"][0]


@pytest.mark.usefixtures("released_runs")
def test_generator_train_list_and_quality(monkeypatch):
    monkeypatch.setattr("fuzzlens.generators.explorer._ASSESSED_WITH_REFINEMENT", 20)
    monkeypatch.setattr(quality, "CASES", 5)
    (stored,) = list_runs(GeneratorStore)
    same_data = ["--reuse", stored.id, "--data", stored.settings.data, "--only-layer", "logits"]
    trained = json_of("generator", "train", *same_data, "--referee", "none", "--steer-steps", 1)
    assert not missing(GENERATOR, trained)
    assert not missing("generators.generator generators.model", json_of("generator", "list"))
    assert not missing(QUALITY, json_of("generator", "quality", trained["run"]))
