"""Working on a run of any kind in the terminal, with a progress bar."""

import sys
from typing import Annotated

import typer

from fuzzlens import worker
from fuzzlens.cli import display, options
from fuzzlens.errors import SettingsError, describe
from fuzzlens.presentation import job_summary, summary
from fuzzlens.records import RunState
from fuzzlens.runs import AnyStore, CampaignStore, StudyStore, control, create_run, open_store
from fuzzlens.runs.catalogue import AnySettings
from fuzzlens.runs.driver import Job
from fuzzlens.text import plural


def start(settings: AnySettings, as_json: bool, max_findings: int | None = None) -> None:
    """The job is built first, so that impossible settings leave no run behind."""
    with display.progress_bar() as bar:
        job = worker.build(settings, bar)
    _see_through(create_run(settings), job, as_json, max_findings)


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
    if control.status(store).state == RunState.FINISHED:
        print(f"Run {store.id} has already finished.", file=sys.stderr)
        display.print_run(store, as_json)
        raise typer.Exit(_gate(store, max_findings))
    control.require_resumable(store)
    if scheduler and not isinstance(store, StudyStore):
        raise SettingsError(f"Run {store.id} is a {store.kind}, and only a study has a scheduler. Leave it out.")
    if scheduler and isinstance(store, StudyStore):
        store.move_to(None if scheduler == "none" else scheduler)
    with display.progress_bar() as bar:
        job = worker.rebuild(store, bar)
    control.requeue(store, step=job.steps_done)
    _see_through(store, job, as_json, max_findings)


def _see_through(store: AnyStore, job: Job, as_json: bool, max_findings: int | None) -> None:
    print(f"Run {store.id}", file=sys.stderr, flush=True)
    exit_code = 0
    try:
        with display.progress_bar() as bar:
            bar("Queued", 0)
            worker.work(store, job, lambda: bar(*_position(store)), own_process=True)
    except KeyboardInterrupt:
        exit_code = 130
    except Exception as error:
        print(f"Error: the run failed. {describe(error)}", file=sys.stderr)
        exit_code = 1
    display.print_run(store, as_json)
    raise typer.Exit(exit_code or _gate(store, max_findings))


def _gate(store: AnyStore, max_findings: int | None) -> int:
    """The exit code that fails a user's own CI."""
    if max_findings is None or not isinstance(store, CampaignStore):
        return 0
    progress, refereed = store.progress(), store.settings.referee_source is not None
    if (progress.confirmed if refereed else progress.findings) + progress.non_finite <= max_findings:
        return 0
    broken = f" and {plural(progress.non_finite, 'non-finite output')}" * bool(progress.non_finite)
    print(f"{summary.headline(progress, refereed)}{broken}: more than the {max_findings:,} allowed.", file=sys.stderr)
    return 3


def _position(store: AnyStore) -> tuple[str, float, str]:
    if isinstance(store, CampaignStore):
        progress = store.progress()
        found = summary.headline(progress, store.settings.referee_source is not None)
        return "Fuzzing", summary.share_spent(store.settings, progress), f"{progress.inputs:,} inputs, {found}"
    point = store.last_point()
    left = f"about {job_summary.duration(point['remaining'])} left" if point["remaining"] else ""
    return control.status(store).reason.rstrip(".") or point["stage"], point["step"] / point["steps"], left
