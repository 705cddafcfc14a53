"""The commands that need only a run's files: `runs`, `pause`, `stop` and `export`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from fuzzlens.cli import display, options
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.records import VERDICTS, Finding
from fuzzlens.runs import RunStore, Selection, control, list_runs, open_store, summary
from fuzzlens.settings.base import unknown

_PATIENCE_SECONDS = 30


def runs(as_json: options.Json = False) -> None:
    """List the stored runs, newest first."""
    rows = []
    for store in list_runs():
        try:
            rows.append(summary.summarise(store))
        except FuzzLensError as error:
            print(error, file=sys.stderr)
    if as_json:
        display.print_json({"runs": rows})
        return
    if not rows:
        print("No runs yet. Start one with: fuzzlens run mnist-deephunter")
        return
    counts = ("inputs", "findings", "confirmed")
    table = Table(box=None, pad_edge=False)
    table.add_column("run", no_wrap=True)
    for column in ("state", "name", *counts):
        table.add_column(column, justify="right" if column in counts else "left", no_wrap=column != "name")
    for row in rows:
        table.add_row(row["run"], row["state"], row["name"], *(f"{row[column]:,}" for column in counts))
    display.console().print(table)


def pause(name: options.RunName) -> None:
    """Pause a run, so that `resume` can carry on from exactly there."""
    store = open_store(name)
    control.pause(store)
    _await(store)


def stop(name: options.RunName) -> None:
    """End a run for good. What it found is kept."""
    store = open_store(name)
    control.stop(store)
    _await(store)


def _await(store: RunStore) -> None:
    state = control.wait_until_idle(store, _PATIENCE_SECONDS).state
    print(f"Run {store.id} {'will obey when its current step ends' if state.active else f'is {state}'}.")


def export(
    name: options.RunName,
    path: Annotated[Path, typer.Argument(metavar="OUT.{npz,zip,csv}", help="Arrays, PNGs with a table, or the table.")],
    verdict: Annotated[str | None, typer.Option(metavar="|".join(VERDICTS), help="Only these findings.")] = None,
) -> None:
    """Save a run's findings."""
    from fuzzlens.export import export as write

    if verdict not in (None, *VERDICTS):
        raise SettingsError(unknown("verdict", verdict, VERDICTS))
    store, selection = open_store(name), Selection(verdicts=[verdict] if verdict else ())
    total, done = store.findings.count(selection), 0
    with display.progress_bar() as bar:

        def track(findings: Iterable[Finding]) -> Iterator[Finding]:
            nonlocal done
            for finding in findings:
                if done % 500 == 0:
                    bar("Exporting", done / max(total, 1))
                done += 1
                yield finding

        write(store, path, selection, track)
    print(f"Wrote {summary.plural(done, 'finding')} to {path}.")
