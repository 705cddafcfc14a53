"""Working on a run of any kind in the terminal, with a progress bar."""

import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from fuzzlens import worker
from fuzzlens.cli import display, options, terminal
from fuzzlens.cli.exit_codes import ExitCode
from fuzzlens.cli.reporters import reporter_for
from fuzzlens.errors import describe
from fuzzlens.records import RunState
from fuzzlens.runs import Store, control, create_run, open_store
from fuzzlens.runs.driver import Job
from fuzzlens.runs.kinds import require_known_kind
from fuzzlens.settings.base import RunSettings


def start(
    settings: RunSettings,
    as_json: bool,
    max_findings: int | None = None,
    *,
    on_end: Callable[[Store], None] | None = None,
) -> None:
    """Start a run, work on it until it ends or is paused, print it, and exit. `on_end` is called before printing."""
    # The job is built first, so that impossible settings leave no run behind.
    with terminal.progress_bar() as bar:
        job = worker.build(settings, bar)
    store = create_run(settings)
    exit_code = work(store, job)
    if on_end:
        on_end(store)
    print_and_exit(store, exit_code, as_json, max_findings)


def resume(
    name: options.RunName,
    scheduler: Annotated[
        options.Text, typer.Option(metavar="ADDRESS|none", help="Where a study's remaining cells run.")
    ] = None,
    max_findings: options.MaxFindings = None,
    as_json: options.Json = False,
) -> None:
    """Carry on with a paused, interrupted or failed run."""
    store = open_store(name)
    require_known_kind(store)
    if control.status(store).state == RunState.FINISHED:
        print(f"Run {store.id} has already finished.", file=sys.stderr)
        print_and_exit(store, ExitCode.OK, as_json, max_findings)
    control.require_resumable(store)
    if scheduler:
        store.move_to(None if scheduler == "none" else scheduler)
    with terminal.progress_bar() as bar:
        job = worker.rebuild(store, bar)
    control.requeue(store, step=job.steps_done)
    exit_code = work(store, job)
    print_and_exit(store, exit_code, as_json, max_findings)


def work(store: Store, job: Job) -> ExitCode:
    """Work on a queued run behind a progress bar."""
    print(f"Run {store.id}", file=sys.stderr, flush=True)
    reporter = reporter_for(store)
    try:
        with terminal.progress_bar() as bar:

            def move_bar() -> None:
                position = reporter.current_position()
                bar(position.activity, position.share, position.detail)

            bar("Queued", 0)
            worker.work(store, job, watch=move_bar, own_process=True)
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except Exception as error:
        print(f"Error: the run failed. {describe(error)}", file=sys.stderr)
        return ExitCode.RUN_FAILED
    return ExitCode.OK


def print_and_exit(store: Store, exit_code: ExitCode, as_json: bool, max_findings: int | None) -> NoReturn:
    """Print the run. Unless `exit_code` already tells of trouble, the run's gate decides how the command exits."""
    display.print_run(store, as_json)
    if exit_code == ExitCode.OK:
        failure = reporter_for(store).gate_failure(max_findings)
        if failure:
            print(failure, file=sys.stderr)
            exit_code = ExitCode.GATE_FAILED
    raise typer.Exit(exit_code)
