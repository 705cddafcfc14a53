"""Working on a run of any kind in the terminal, printing it, and exiting with the code that a script can rely on."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import typer

from fuzzlens.commands.exit_code import ExitCode
from fuzzlens.errors import FuzzLensError, describe
from fuzzlens.progress import ProgressBar, progress_bar
from fuzzlens.runs import outputs, worker
from fuzzlens.runs.api import StoredRun, run_of
from fuzzlens.runs.catalogue import create_run
from fuzzlens.runs.job import Job
from fuzzlens.settings.run import RunSettings
from fuzzlens.views import terminal


def start(
    settings: RunSettings,
    as_json: bool,
    *,
    max_findings: int | None = None,
    junit: Path | None = None,
    report: Callable[[str], Path] | None = None,
) -> NoReturn:
    """Start a run, work on it until it ends or is paused, print it, and exit. `report` is given the run's id."""
    with running_user_code() as bar:
        job = worker.build(settings, bar)
    run = run_of(create_run(settings))
    if max_findings is not None:
        run.limit_findings(max_findings, for_good=True)
    outputs.keep(run.store, junit=junit, report=report(run.id) if report else None)
    print_and_exit(run, work(run, job), as_json)


@contextmanager
def running_user_code() -> Iterator[ProgressBar]:
    """A progress bar for work outside a run. Whatever a model raises there ends the command as a failure."""
    try:
        with progress_bar(in_command=True) as bar:
            yield bar
    except FuzzLensError:
        raise
    except Exception as error:
        print(f"Error: there is no result. {describe(error)}", file=sys.stderr)
        raise typer.Exit(ExitCode.RUN_FAILED) from error


def work(run: StoredRun[Any], job: Job) -> ExitCode:
    print(f"Run {run.id}", file=sys.stderr, flush=True)
    try:
        run.work(job, in_command=True)
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except BaseException as error:
        print(f"Error: the run failed. {describe(error)}", file=sys.stderr)
        return ExitCode.RUN_FAILED
    return ExitCode.OK


def print_and_exit(run: StoredRun[Any], exit_code: ExitCode, as_json: bool) -> NoReturn:
    """Write the run's files and print it. Unless `exit_code` already tells of trouble, its gate decides the exit."""
    has_its_junit = _write_outputs(run)
    terminal.print_notes(run.notes)
    if as_json:
        terminal.print_json(run.summary)
    else:
        _print_run(run)
    if exit_code == ExitCode.OK and (failure := run.gate_failure()):
        print(failure, file=sys.stderr)
        exit_code = ExitCode.GATE_FAILED
    raise typer.Exit(exit_code or (ExitCode.OK if has_its_junit else ExitCode.BAD_INPUT))


def _write_outputs(run: StoredRun[Any]) -> bool:
    """False if the JUnit file could not be written. The results are stored, and are still to be printed."""
    has_its_junit = True
    for role, path in outputs.of(run.store).items():
        try:
            run.write_output(role, path)
        except FuzzLensError as error:
            print(f"No {'JUnit file' if role == outputs.JUNIT else role} was written. {error}", file=sys.stderr)
            has_its_junit = has_its_junit and role != outputs.JUNIT
        else:
            print(f"Wrote {path}.", file=sys.stderr)
    return has_its_junit


def _print_run(run: StoredRun[Any]) -> None:
    view = run.view()
    terminal.print_account(run.tested)
    print(f"Run {run.id}: {view.outcome}")
    terminal.print_view(view)
    if run.store.last_step():
        print("", *run.hints(), sep="\n")
    if run.state.resumable:
        print(f"Carry on with: fuzzlens resume {run.id}")
