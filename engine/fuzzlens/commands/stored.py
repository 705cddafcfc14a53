"""The commands for a stored run of any kind: `runs`, `pause`, `stop`, `resume` and `export`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from fuzzlens.commands import foreground, options
from fuzzlens.commands.exit_code import ExitCode
from fuzzlens.commands.options import app
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.records import VERDICTS, RunState
from fuzzlens.runs import control, worker
from fuzzlens.runs.api import identity, run_of, stop_run
from fuzzlens.runs.catalogue import list_runs, open_store
from fuzzlens.runs.database import kept_open
from fuzzlens.runs.kinds import KINDS, kind_of
from fuzzlens.runs.store import Store, needs_newer_fuzzlens
from fuzzlens.settings.base import unknown
from fuzzlens.views import terminal
from fuzzlens.views.account import to_json
from fuzzlens.views.view import Table

_PATIENCE_SECONDS = 30  # how long `pause` and `stop` wait for the worker to obey
_TEXT_COLUMNS = ("run", "state", "name")
_COUNT_COLUMNS = ("inputs", "findings", "confirmed")


@app.command()
def runs(as_json: options.Json = False) -> None:
    """List the stored runs, newest first."""
    summaries = []
    warnings = []
    for store in list_runs():
        try:
            with kept_open(store.folder):
                summaries.append(_listing(store, is_whole=as_json))
            kind_of(store)  # a newer kind is listed, with a note that it cannot be opened
        except FuzzLensError as error:  # one run that cannot be read must not hide the others
            warnings.append(str(error))
    terminal.print_notes(warnings)
    if as_json:
        terminal.print_json({"runs": summaries, "warnings": warnings})
    elif summaries:
        rows = [_table_row(summary) for summary in summaries]
        terminal.print_block(Table((*_TEXT_COLUMNS, *_COUNT_COLUMNS), rows, text_columns=len(_TEXT_COLUMNS)))
    else:
        print("No runs yet. Start one with: fuzzlens run mnist-deephunter")


def _listing(store: Store, *, is_whole: bool) -> dict[str, Any]:
    if store.kind in KINDS:
        return run_of(store).listing if is_whole else run_of(store).brief
    return identity(store) | to_json(store.tested(), [str(needs_newer_fuzzlens(store))])


def _table_row(summary: dict[str, Any]) -> list[str]:
    texts = [summary[key] for key in _TEXT_COLUMNS]
    counts = [f"{summary[key]:,}" if key in summary else "" for key in _COUNT_COLUMNS]
    return texts + counts


@app.command()
def pause(name: options.RunName) -> None:
    """Pause a run, so that `resume` can carry on from exactly there."""
    store = open_store(name)
    control.pause(store)
    _wait_and_print_state(store)


@app.command()
def stop(name: options.RunName) -> None:
    """End a run for good. What it found is kept, and so is a training's generator so far."""
    store = open_store(name)
    stop_run(store)
    _wait_and_print_state(store)
    if store.product_name and (store.folder / store.product_name).exists():
        print(*run_of(store).hints(), sep="\n")


def _wait_and_print_state(store: Store) -> None:
    state = control.wait_until_idle(store, _PATIENCE_SECONDS).state
    if state.active:
        print(f"Run {store.id} will obey when its current step ends.")
    else:
        print(f"Run {store.id} is {state}.")


@app.command()
def resume(
    name: options.RunName,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS|none", help="Where a study's remaining cells run.")
    ] = None,
    max_findings: options.MaxFindings = None,
    as_json: options.Json = False,
) -> None:
    """Carry on with a paused, interrupted or failed run."""
    run = run_of(open_store(name))
    is_finished = run.state == RunState.FINISHED
    if not is_finished:
        control.require_resumable(run.store)
    if max_findings is not None:
        run.limit_findings(max_findings, for_good=not is_finished)
    if is_finished:
        print(f"Run {run.id} has already finished.", file=sys.stderr)
        foreground.print_and_exit(run, ExitCode.OK, as_json)
    if scheduler:
        run.store.move_to(None if scheduler == "none" else scheduler)
    with foreground.running_user_code() as bar:
        job = worker.rebuild(run.store, bar)
    control.requeue(run.store, step=job.steps_done)
    foreground.print_and_exit(run, foreground.work(run, job), as_json)


@app.command()
def export(
    name: options.RunName,
    path: Annotated[
        Path,
        typer.Argument(
            metavar="OUT.{npz,zip,csv,html,suite}", help="Arrays, PNGs, a table, a report, or a suite to replay."
        ),
    ],
    verdict: Annotated[str | None, typer.Option(metavar="|".join(VERDICTS), help="Only these findings.")] = None,
) -> None:
    """Save a campaign's findings, or another run's results.

    Every run gives an .html report. A scorecard or a diff also gives .csv or JUnit .xml, a study .csv, and a training
    its weights as .safetensors. Here, latest is the newest run that has such a file to give.
    """
    if verdict is not None and verdict not in VERDICTS:
        raise SettingsError(unknown("verdict", verdict, VERDICTS))
    if name == "latest":
        known = (run_of(store) for store in list_runs() if store.kind in KINDS)
        name = next((run.id for run in known if path.suffix.lower() in run.formats()), name)
    print(run_of(open_store(name)).save(path, verdict))
