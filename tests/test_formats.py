"""What earlier versions stored must open, whole, in this one."""

import pytest

import fuzzlens
from fuzzlens import library
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.data import load_data
from fuzzlens.generators.explorer import GeneratorExplorer
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.repair.store import RepairStore
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.study.store import StudyStore
from tests.helpers import cli_json
from tests.runs.helpers import unpack_released_runs


@pytest.fixture(params=["format-1", "format-2", "format-3", "format-4"], autouse=True)
def expected(request, home):
    return unpack_released_runs(home, request.param)


def test_every_run_is_listed_with_its_kind(expected):
    listed = cli_json("runs")["runs"]
    assert {row["run"]: row["kind"] for row in listed} == expected["runs"]


def test_a_campaign_keeps_its_totals_findings_and_reviews(expected, tmp_path):
    run = fuzzlens.open_run(expected["summary"]["run"])
    # The release went on counting the seed of the rejected finding as broken.
    seeds_broken = run.findings.query("verdict == 'confirmed'").seed_id.nunique()
    assert run.summary.items() >= {**expected["summary"], "seeds_broken": seeds_broken}.items()
    assert len(run.images) == run.summary["findings"]
    first = run.findings.iloc[0]
    assert first.review == "doubtful"
    assert run.reproduce(first.id).prediction == first.prediction
    run.export(tmp_path / "report.html")
    assert run.id in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_paused_campaign_resumes(expected):
    run = fuzzlens.open_run(expected.get("paused", "latest"))
    assert run.state == "paused"
    assert run.resume().summary["inputs"] == 5000


def test_a_generator_draws():
    (generator,) = list_runs(GeneratorStore)
    assert GeneratorExplorer(generator.id).generated(7, 0, 0, 3).images.shape == (3, 8, 8, 1)


def test_a_repairs_weights_are_as_accurate_as_it_reported():
    repair = next(store for store in reversed(list_runs(RepairStore)) if store.settings.method == "findings")
    reported = repair.meta("report")["accuracy"]["clean"]["repaired"]
    measured = fuzzlens.measure("lenet1", "mnist:test", weights=repair.product, criteria="nc").accuracy
    assert measured == pytest.approx(reported, abs=0.002)


def test_a_study_has_all_its_cells():
    (study,) = list_runs(StudyStore)
    assert len(study.results()) == len(study.settings.cells)


def test_a_library_entry_loads():
    (entry,) = (entry for entry in library.entries("data") if entry.name == "Tiny digits")
    assert len(load_data(entry.source)) == 20


def test_a_settings_file_loads(home):
    assert len(load_campaign(str(home / "settings.toml")).mutators) == 11
