"""A new kind of run is one folder and one line, and a kind that this version lacks does no harm."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fuzzlens
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import RunError
from fuzzlens.paths import ASSETS
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs, open_store
from fuzzlens.runs.deletion import delete_run
from tests.helpers import cli, cli_json


@pytest.fixture(scope="module")
def newer_cli(tmp_path_factory):
    """Runs a command in a copy of the engine that has one more feature."""
    root = tmp_path_factory.mktemp("newer")
    package = shutil.copytree(Path(fuzzlens.__file__).parent, root / "engine" / "fuzzlens")
    shutil.copytree(ASSETS / "web", root / "assets" / "web")
    shutil.copytree(Path(__file__).parent / "counting", package / "counting")
    features = package / "features.py"
    features.write_text(features.read_text().replace('    "generators",\n', '    "generators",\n    "counting",\n'))

    def run(*arguments):
        command = [sys.executable, "-m", "fuzzlens", *map(str, arguments)]
        environment = {**os.environ, "PYTHONPATH": str(root / "engine")}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    return run


def test_a_new_kind_gets_its_command_its_resume_and_its_report(newer_cli, tmp_path):
    assert "The last number." in newer_cli("count", "--help").stdout
    refused = newer_cli("count", "--up-to", 0)
    assert (refused.returncode, refused.stderr) == (2, "Error: There is nothing to count.\n")

    paused = json.loads(newer_cli("count", "--up-to", 12, "--pause-at", 2, "--json").stdout)
    assert (paused["kind"], paused["state"]) == ("count", "paused")
    assert 2 <= paused["step"] < 12

    resumed = newer_cli("resume", "latest")
    assert (resumed.returncode, resumed.stderr.splitlines()[-1]) == (3, "Counted too far.")
    assert "Counted. 12 of 12 numbers" in resumed.stdout
    assert ["12", "144"] in [line.split() for line in resumed.stdout.splitlines()]

    newer_cli("export", "latest", tmp_path / "count.html")
    report = (tmp_path / "count.html").read_text(encoding="utf-8")
    assert "A &lt;count&gt;" in report
    assert ">144<" in report
    assert "fuzzlens count --up-to 12 --pause-at 2" in report


@pytest.fixture(scope="module")
def counted_folder(newer_cli, tmp_path_factory):
    home = tmp_path_factory.mktemp("counted")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUZZLENS_HOME", str(home))
        newer_cli("count", "--pause-at", 1)
    return home / "runs"


@pytest.fixture
def newer_run(counted_folder, home):
    """A paused run of a kind that only the newer copy knows."""
    shutil.copytree(counted_folder, home / "runs")
    return open_store("latest")


def test_an_unknown_kind_is_listed_with_its_kind_and_state(newer_run):
    (listed,) = cli_json("runs")["runs"]
    assert listed["kind"] == "count"
    assert listed["state"] == "paused"
    result = cli("runs")
    assert result.stdout.splitlines()[-1].split() == [newer_run.id, "paused", "count"]
    assert "is a count, which needs a newer FuzzLens" in result.stderr


def test_an_unknown_kind_is_no_campaign(newer_run):
    assert list_runs(CampaignStore) == []
    with pytest.raises(RunError, match="is a count, which needs a newer FuzzLens"):
        fuzzlens.open_run(newer_run.id)
    with pytest.raises(RunError, match="is a count, which needs a newer FuzzLens"):
        control.resume_in_background(newer_run)
    assert control.status(newer_run).state == RunState.PAUSED


@pytest.mark.parametrize("command", [["resume", "latest"], ["export", "latest", "out.csv"]])
def test_a_command_on_an_unknown_kind_asks_for_a_newer_fuzzlens(newer_run, tmp_path, command):
    result = cli(*command, cwd=tmp_path)
    assert result.returncode == 2
    assert "needs a newer FuzzLens" in result.stderr


def test_an_unknown_kind_can_be_stopped_and_deleted(newer_run):
    control.stop(newer_run)
    assert control.status(newer_run).state == RunState.STOPPED
    delete_run(newer_run)
    assert list_runs() == []
