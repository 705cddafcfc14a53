"""Working on a run of any kind in the terminal, printing it, and exiting with the code that a script can rely on."""

import sys
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Any, NoReturn

import typer

from fuzzlens.errors import describe
from fuzzlens.progress import progress_bar
from fuzzlens.runs import worker
from fuzzlens.runs.api import StoredRun, run_of
from fuzzlens.runs.catalogue import create_run
from fuzzlens.runs.job import Job
from fuzzlens.runs.saving import write_junit, write_junit_placeholder
from fuzzlens.settings.run import RunSettings
from fuzzlens.views import terminal


class ExitCode(IntEnum):
    OK = 0
    RUN_FAILED = 1
    BAD_INPUT = 2
    GATE_FAILED = 3  # such as more findings than --max-findings allows
    INTERRUPTED = 130  # by Ctrl-C


def start(
    settings: RunSettings,
    as_json: bool,
    max_findings: int | None = None,
    *,
    on_end: Callable[[StoredRun[Any]], None] | None = None,
) -> NoReturn:
    """Start a run, work on it until it ends or is paused, print it, and exit. `on_end` is called before printing."""
    with progress_bar(in_command=True) as bar:
        job = worker.build(settings, bar)
    run = run_of(create_run(settings))
    exit_code = work(run, job)
    if on_end:
        on_end(run)
    print_and_exit(run, exit_code, as_json, max_findings)


def work(run: StoredRun[Any], job: Job) -> ExitCode:
    print(f"Run {run.id}", file=sys.stderr, flush=True)
    try:
        run.work(job, in_command=True)
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except Exception as error:
        print(f"Error: the run failed. {describe(error)}", file=sys.stderr)
        return ExitCode.RUN_FAILED
    return ExitCode.OK


def print_and_exit(run: StoredRun[Any], exit_code: ExitCode, as_json: bool, max_findings: int | None) -> NoReturn:
    """Print the run. Unless `exit_code` already tells of trouble, the run's gate decides how the command exits."""
    terminal.print_notes(run.notes)
    if as_json:
        terminal.print_json(run.summary)
    else:
        _print_run(run)
    if exit_code == ExitCode.OK and (failure := run.gate_failure(max_findings)):
        print(failure, file=sys.stderr)
        exit_code = ExitCode.GATE_FAILED
    raise typer.Exit(exit_code)


def _print_run(run: StoredRun[Any]) -> None:
    view = run.view()
    terminal.print_account(run.tested)
    print(f"Run {run.id}: {view.outcome}")
    terminal.print_view(view)
    if run.store.last_step():
        print("", *run.hints(), sep="\n")
    if run.state.resumable:
        print(f"Carry on with: fuzzlens resume {run.id}")


def junit_writer(path: Path | None) -> Callable[[StoredRun[Any]], None] | None:
    """What writes a run's JUnit file when the run ends. The place is tried now, so that no long run ends in vain."""
    if path is None:
        return None
    write_junit_placeholder(path)
    return lambda run: write_junit(run.checks(), path)
