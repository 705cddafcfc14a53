"""What earlier versions stored must open, whole, in this one."""

import json
import zipfile

import pytest

import fuzzlens
from fuzzlens import library
from fuzzlens.data import load_data
from fuzzlens.runs import GeneratorStore, RepairStore, StudyStore, list_runs
from fuzzlens.settings import files
from fuzzlens.training.explorer import GeneratorExplorer
from tests.helpers import FIXTURES, cli_json


@pytest.mark.parametrize("name", ["format-1"])
def test_everything_stored_still_opens(name, home, tmp_path):
    with zipfile.ZipFile(FIXTURES / f"{name}.zip") as archive:
        archive.extractall(home)
    expected = json.loads((home / "expected.json").read_text())
    listed = cli_json("runs")["runs"]
    assert {row["run"]: row["kind"] for row in listed} == expected["runs"]
    run = fuzzlens.open_run(expected["summary"]["run"])
    assert run.summary.items() >= expected["summary"].items()
    assert (len(run.images), run.findings.review[0]) == (run.summary["findings"], "doubtful")
    assert run.reproduce(run.findings.id[0]).prediction == run.findings.prediction[0]
    run.export(tmp_path / "report.html")
    paused = next(row["run"] for row in listed if row["state"] == "paused")
    assert fuzzlens.open_run(paused).resume().summary["inputs"] == 5000
    (generator,), (repair,), (study,) = map(list_runs, (GeneratorStore, RepairStore, StudyStore))
    assert GeneratorExplorer(generator.id).generated(7, 0, 0, 3).images.shape == (3, 8, 8, 1)
    assert fuzzlens.measure("lenet1", "mnist:test", weights=repair.product, criteria="nc").accuracy == pytest.approx(
        repair.meta("report")["accuracy"]["clean"]["repaired"], abs=0.002
    )
    assert len(study.results()) == len(study.settings.cells)
    assert len(load_data(library.entries("data")[0].source)) == 20
    assert len(files.load(str(home / "settings.toml")).mutators) == 11
