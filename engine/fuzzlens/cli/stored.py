"""The commands that need only a run's files: `runs`, `pause`, `stop` and `export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fuzzlens.cli import display, options, terminal
from fuzzlens.cli.reporters import reporter_for
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.records import VERDICTS
from fuzzlens.runs import CampaignStore, GeneratorStore, Selection, Store, TrainingStore, control, list_runs, open_store
from fuzzlens.runs.kinds import require_known_kind
from fuzzlens.settings.base import unknown
from fuzzlens.suites import freezing
from fuzzlens.suites.file import ENDING

_PATIENCE_SECONDS = 30  # how long `pause` and `stop` wait for the worker to obey
_TEXT_COLUMNS = ("run", "state", "name")
_COUNT_COLUMNS = ("inputs", "findings", "confirmed")


def runs(as_json: options.Json = False) -> None:
    """List the stored runs, newest first."""
    summaries = []
    warnings = []
    for store in list_runs():
        try:
            summaries.append(display.summarise(store))
            require_known_kind(store)  # a newer kind is listed, with a note that it cannot be opened
        except FuzzLensError as error:  # one run that cannot be read must not hide the others
            warnings.append(str(error))
    terminal.print_notes(warnings)
    if as_json:
        terminal.print_json({"runs": summaries, "warnings": warnings})
    elif summaries:
        rows = [_table_row(summary) for summary in summaries]
        terminal.print_table((*_TEXT_COLUMNS, *_COUNT_COLUMNS), rows, left=len(_TEXT_COLUMNS))
    else:
        print("No runs yet. Start one with: fuzzlens run mnist-deephunter")


def _table_row(summary: dict[str, Any]) -> list[str]:
    texts = [summary[key] for key in _TEXT_COLUMNS]
    counts = [f"{summary[key]:,}" if key in summary else "" for key in _COUNT_COLUMNS]
    return texts + counts


def pause(name: options.RunName) -> None:
    """Pause a run, so that `resume` can carry on from exactly there."""
    store = open_store(name)
    control.pause(store)
    _wait_and_print_state(store)


def stop(name: options.RunName) -> None:
    """End a run for good. What it found is kept, and so is a training's generator so far."""
    store = open_store(name)
    control.stop(store)
    _wait_and_print_state(store)


def _wait_and_print_state(store: Store) -> None:
    state = control.wait_until_idle(store, _PATIENCE_SECONDS).state
    if state.active:
        print(f"Run {store.id} will obey when its current step ends.")
    else:
        print(f"Run {store.id} is {state}.")
    if isinstance(store, GeneratorStore) and store.product.exists():
        print(f"Its generator so far is kept. Use it with --strategy fuzzgan --generator {store.id}")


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

    A scorecard or a diff gives .csv, .html or JUnit .xml, a study .csv, and a training its weights as .safetensors.
    """
    if verdict is not None and verdict not in VERDICTS:
        raise SettingsError(unknown("verdict", verdict, VERDICTS))
    if path.suffix.lower() == ENDING:
        selection = Selection(verdicts=[verdict] if verdict else [])
        print(freezing.export(open_store(name, CampaignStore), path, selection))
        return
    reporter_for(_run_to_export(name, path)).export(path, verdict)


def _run_to_export(name: str, path: Path) -> Store:
    """The run that `name` means. Only a training has weights, and it has nothing else, so `latest` follows the file."""
    if path.suffix.lower() == ".safetensors":
        return open_store(name, TrainingStore)
    store = open_store(name)
    if isinstance(store, TrainingStore):
        return open_store(name, CampaignStore)
    return store
