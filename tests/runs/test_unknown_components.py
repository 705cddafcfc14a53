"""A run that used a user's own components opens in a process that has never heard of them."""

import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

import fuzzlens
from fuzzlens.campaign.neurons import neuron_report
from fuzzlens.commands import stored
from fuzzlens.errors import SettingsError
from fuzzlens.records import RunState
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.study.store import StudyStore
from tests.helpers import cli, cli_json
from tests.runs.helpers import ENDLESS, exit_code, forked, queued_campaign, unpack_released_runs

MISSING = "the strategy wander and the constraint near and the mutator spin and the criterion lit"


def define_own_components():
    from fuzzlens.coverage.activation import NeuronCoverage
    from fuzzlens.mutators.geometric import Rotate
    from fuzzlens.settings.constraints import LinfSettings
    from fuzzlens.settings.criteria import NcSettings
    from fuzzlens.settings.strategies import RandomSettings
    from fuzzlens.settings.transforms import RotateSettings
    from fuzzlens.strategies.baselines import RandomSearch

    class SpinSettings(RotateSettings):
        name = "spin"

    class Spin(Rotate, settings=SpinSettings):
        pass

    class LitSettings(NcSettings):
        name = "lit"

    class Lit(NeuronCoverage, settings=LitSettings):
        pass

    class WanderSettings(RandomSettings):
        name = "wander"
        title = "Wander"

    class Wander(RandomSearch, settings=WanderSettings):
        pass

    class NearSettings(LinfSettings):
        name = "near"


def fuzz_with_own_components(small, expected_folder):
    """Pause a campaign, and save what this process, which knows its components, reads from it."""
    define_own_components()
    store = queued_campaign(
        small,
        ENDLESS,
        name="Own",
        strategy="wander:keep=0.5",
        mutators=["spin:angle=-70..70", "blur"],
        guide="lit:0.6",
        criteria=["nbc"],
        constraint="near:eps=0.3",
    )

    def pause_after_a_finding():
        if store.findings.count():
            control.pause(store)

    worker.work(store, watch=pause_after_a_finding)
    run = fuzzlens.open_run(store.id)
    (expected_folder / "summary.json").write_text(json.dumps(run.summary))
    run.export(expected_folder / "findings.csv")
    run.export(expected_folder / "findings.npz")


@pytest.fixture(scope="module")
def expected(small, tmp_path_factory):
    """The folder with the run, and with its summary and exports as its maker saw them."""
    folder = tmp_path_factory.mktemp("own")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUZZLENS_HOME", str(folder))
        with forked(fuzz_with_own_components, small, folder) as process:
            assert exit_code(process) == 0
    return folder


@pytest.fixture
def run(expected, home):
    shutil.copytree(expected / "runs", home / "runs")
    return fuzzlens.open_run("latest")


def test_it_is_listed_and_summarised(run, expected):
    summary = json.loads((expected / "summary.json").read_text())
    assert len(run.settings.unknown_components) == 4
    assert cli_json("runs")["runs"] == [summary]
    assert run.summary == summary
    assert run.mutators.mutator.tolist() == ["spin", "blur"]
    assert "lit:0.6" in run.curves


def test_its_neurons_are_reported_under_the_criteria_that_are_known(run):
    (store,) = list_runs()
    assert [cells.criterion for cells in neuron_report(store, store.setup(), 0).cells] == ["nbc"]


def test_it_exports_in_every_format(run, expected, tmp_path):
    for kind in ("csv", "npz", "zip", "html"):
        assert cli("export", run.id, tmp_path / f"out.{kind}").returncode == 0
    assert (tmp_path / "out.csv").read_bytes() == (expected / "findings.csv").read_bytes()
    assert np.array_equal(np.load(tmp_path / "out.npz")["images"], np.load(expected / "findings.npz")["images"])
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        assert len(pd.read_csv(archive.open("findings.csv"))) == len(run.findings)
    report = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "--strategy wander:keep=0.5" in report
    assert "--mutator spin:angle=-70..70" in report
    assert "--constraint near:eps=0.3" in report
    assert ">lit:0.6</td>" in report


def test_once_finished_it_is_printed(run):
    (store,) = list_runs()
    store.mark(RunState.FINISHED, "Done.")
    result = cli("resume", run.id)
    assert result.returncode == 0
    assert "lit:0.6" in result.stdout


def test_resuming_names_what_is_missing_and_leaves_the_run_paused(run):
    result = cli("resume", run.id)
    assert result.returncode == 2
    assert MISSING in result.stderr
    with pytest.raises(SettingsError, match=MISSING):
        run.resume()
    with pytest.raises(SettingsError, match=MISSING):
        control.resume_in_background(list_runs()[0])
    assert run.state == RunState.PAUSED


def test_reproducing_and_shrinking_name_what_is_missing(run):
    finding_id = run.findings.id[0]
    with pytest.raises(SettingsError, match=MISSING):
        run.reproduce(finding_id)
    with pytest.raises(SettingsError, match=MISSING):
        run.shrink(finding_id)


def test_a_study_with_an_unknown_mutator_is_listed_and_exported(home, tmp_path):
    unpack_released_runs(home)
    (study,) = list_runs(StudyStore)
    stored.export(study.id, tmp_path / "before.csv")
    study.set_meta(settings={**study.meta("settings"), "mutators": [{"name": "spin", "angle": [30]}]})
    assert study.id in cli("runs").stdout
    stored.export(study.id, tmp_path / "after.csv")
    assert (tmp_path / "after.csv").read_bytes() == (tmp_path / "before.csv").read_bytes()
