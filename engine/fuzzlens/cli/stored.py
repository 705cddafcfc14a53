"""The commands that need only a run's files: `runs`, `pause`, `stop` and `export`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from fuzzlens.cli import display, options
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.records import VERDICTS, Finding
from fuzzlens.runs import CampaignStore, Selection, Store, StudyStore, TrainingStore, control, list_runs, open_store
from fuzzlens.settings.base import unknown
from fuzzlens.text import plural

_PATIENCE_SECONDS = 30


def runs(as_json: options.Json = False) -> None:
    """List the stored runs, newest first."""
    rows = []
    for store in list_runs():
        try:
            rows.append(display.summarise(store))
        except FuzzLensError as error:
            print(error, file=sys.stderr)
    if as_json:
        display.print_json({"runs": rows})
        return
    if not rows:
        print("No runs yet. Start one with: fuzzlens run mnist-deephunter")
        return
    counts = ("inputs", "findings", "confirmed")
    cells = [
        (row["run"], row["state"], row["name"], *(f"{row[key]:,}" if key in row else "" for key in counts))
        for row in rows
    ]
    display.print_table(("run", "state", "name", *counts), cells, left=3)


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


def _await(store: Store) -> None:
    state = control.wait_until_idle(store, _PATIENCE_SECONDS).state
    print(f"Run {store.id} {'will obey when its current step ends' if state.active else f'is {state}'}.")


def export(
    name: options.RunName,
    path: Annotated[Path, typer.Argument(metavar="OUT.{npz,zip,csv,html}", help="Arrays, PNGs, a table or a report.")],
    verdict: Annotated[str | None, typer.Option(metavar="|".join(VERDICTS), help="Only these findings.")] = None,
) -> None:
    """Save a campaign's findings, a study's cells as OUT.csv, or a training's weights as OUT.safetensors."""
    from fuzzlens.export import export as write
    from fuzzlens.export import export_product

    if verdict not in (None, *VERDICTS):
        raise SettingsError(unknown("verdict", verdict, VERDICTS))
    if path.suffix.lower() == ".safetensors":
        export_product(open_store(name, TrainingStore), path)
        print(f"Wrote {path}.")
        return
    if isinstance(named := open_store(name), StudyStore):
        _export_study(named, path)
        return
    store, selection = open_store(name, CampaignStore), Selection(verdicts=[verdict] if verdict else ())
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
    what = "a report" if path.suffix.lower() == ".html" else plural(done, "finding")
    print(f"Wrote {what} to {path}.")


def _export_study(store: StudyStore, path: Path) -> None:
    from fuzzlens.export import export_rows
    from fuzzlens.study import analysis, tables

    rows = tables.cell_rows(analysis.Study.of(store))
    export_rows(rows, path)
    print(f"Wrote {plural(len(rows), 'cell')} to {path}.")
