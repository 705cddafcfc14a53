"""A new kind of run is one entry in the table, and a kind that is not in the table does no harm."""

import json
import pkgutil

import pytest
import typer

import fuzzlens
from fuzzlens import worker
from fuzzlens.cli import foreground, stored
from fuzzlens.cli.reporters import Reporter
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.paths import APP_ROOT
from fuzzlens.records import RunState
from fuzzlens.runs import CampaignStore, control, create_run, list_runs, open_store
from fuzzlens.runs.catalogue import delete_run
from fuzzlens.runs.kinds import KINDS
from tests.helpers import cli, cli_json
from tests.runs.toy_kind import COUNT, CountSettings, CountStore


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_every_entry_names_things_that_exist(kind):
    builder = pkgutil.resolve_name(kind.builder)
    assert {"build", "check", "rebuild"} <= set(vars(builder))
    assert issubclass(pkgutil.resolve_name(kind.reporter), Reporter)
    assert kind.store.kind == kind.name
    assert (APP_ROOT / "pages" / kind.page / "page.py").is_file()


@pytest.fixture
def with_toy_kind(monkeypatch):
    monkeypatch.setitem(KINDS, COUNT.name, COUNT)


def exit_code_of(command, *arguments, **options):
    with pytest.raises(typer.Exit) as exit_request:
        command(*arguments, **options)
    return exit_request.value.exit_code


@pytest.mark.usefixtures("with_toy_kind")
def test_a_new_kind_is_checked_run_printed_and_listed(capsys):
    with pytest.raises(SettingsError, match="nothing to count"):
        worker.check(CountSettings(up_to=0))

    assert exit_code_of(foreground.start, CountSettings(up_to=3), as_json=False) == 0
    (store,) = list_runs(CountStore)
    assert capsys.readouterr().out == f"Run {store.id}: Counted. 3 of 3 numbers took 0 s.\n"

    stored.runs(as_json=True)
    (listed,) = json.loads(capsys.readouterr().out)["runs"]
    assert listed["kind"] == "count"
    assert listed["state"] == "finished"


@pytest.mark.usefixtures("with_toy_kind")
def test_a_new_kind_pauses_resumes_and_has_its_own_gate(capsys):
    store = create_run(CountSettings(up_to=5))
    worker.work(store, watch=lambda: control.pause(store))
    assert store.last_step() == 1

    assert exit_code_of(foreground.resume, "latest", max_findings=4, as_json=True) == 3
    printed = capsys.readouterr()
    assert json.loads(printed.out)["step"] == 5
    assert "Counted too far." in printed.err


@pytest.fixture
def newer_run(monkeypatch):
    """A paused run of a kind that is no longer in the table."""
    with monkeypatch.context() as patch:
        patch.setitem(KINDS, COUNT.name, COUNT)
        store = create_run(CountSettings())
        store.mark(RunState.PAUSED)
    return open_store(store.id)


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
