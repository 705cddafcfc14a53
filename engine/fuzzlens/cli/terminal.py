"""Writing to the terminal: progress and notes on standard error, results on standard output."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table

from fuzzlens.presentation.sentences import coverage_text


def console(*, stderr: bool = False) -> Console:
    """A console that prints users' names as they are, and never reads them as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(value: Any) -> None:
    """Print a command's one object. It always has the key `warnings`."""
    if isinstance(value, dict):
        value = {**value, "warnings": value.get("warnings", [])}
    print(json.dumps(value))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """Print a table whose first `left` columns are text and whose others are numbers."""
    table = Table(box=None, pad_edge=False)
    for position, name in enumerate(header, start=1):
        is_text = position <= left
        may_wrap = position == left
        table.add_column(name, justify="left" if is_text else "right", no_wrap=not may_wrap)
    for row in rows:
        table.add_row(*row)
    console().print(table)


def print_coverage(coverage: Mapping[str, float], cells: Mapping[str, int], neurons: int, layers: str) -> None:
    if not coverage:
        return
    table = Table.grid(padding=(0, 2), pad_edge=True)
    table.add_column(justify="left")
    table.add_column(justify="right")
    table.add_column(justify="left")
    for spelling, value in coverage.items():
        value_text, count_text = coverage_text(spelling, value, cells)
        table.add_row(spelling, value_text, count_text)
    print(f"Coverage of {neurons:,} neurons ({layers} layers):" if neurons else "Coverage of the logits:")
    console().print(table)


class Bar:
    """One progress bar. Where standard error is not a terminal, it prints a line for every tenth of each activity."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("Loading", total=1, detail="")
        self._last_printed: tuple[str, int] | None = None

    def __call__(self, activity: str, share: float, detail: str = "") -> None:
        self._progress.update(self._task, description=activity, completed=share, detail=detail)
        tenths = int(share * 10)
        if self._progress.disable and self._last_printed != (activity, tenths):
            self._last_printed = (activity, tenths)
            print(f"{activity} {share:.0%} {detail}".rstrip(), file=sys.stderr, flush=True)


@contextmanager
def progress_bar() -> Iterator[Bar]:
    """A bar on standard error. What a user's model prints meanwhile goes there too, so that `--json` stays JSON."""
    screen = console(stderr=True)
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=screen,
        transient=True,
        disable=not screen.is_terminal,
    )
    with redirect_stdout(sys.stderr), progress:
        yield Bar(progress)
