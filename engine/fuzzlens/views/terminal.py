"""Views in a terminal. Results go to standard output, and notes to standard error."""

import json
import sys
from collections.abc import Iterable
from typing import Any

import rich.table
from rich.console import Console

from fuzzlens.records import Fact
from fuzzlens.stats.intervals import interval
from fuzzlens.text import for_terminal, printable
from fuzzlens.views.account import short_rows
from fuzzlens.views.view import Block, Code, Gallery, Stats, Steps, Table, Text, View

_PIPED_WIDTH = 120  # a file or a CI log has no width of its own
_EXAMPLES = 5


def print_json(value: dict[str, Any]) -> None:
    """Print a command's one object. It always has the key `warnings`."""
    print(json.dumps({**value, "warnings": value.get("warnings", [])}))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def print_account(facts: Iterable[Fact]) -> None:
    """Print a line for each topic of the account."""
    rows = short_rows(facts)
    if not rows:
        return
    width = max(len(topic) for topic, _ in rows)
    print("What was tested (--json has all of it):")
    for topic, text in rows:
        print(f"  {topic:{width}}  {text}")


def print_view(view: View) -> None:
    """Print the blocks, and then the verdict, since the last lines are those that stay on the screen."""
    for block in view.blocks:
        print()
        print_block(block)
    if lines := [line for line in (view.headline, *view.sentences) if line]:
        print("", *lines, sep="\n")


def print_block(block: Block) -> None:
    if block.title:
        print(block.title)
    match block:
        case Table():
            _print_table(block)
        case Text():
            print(*(f"  {line}" for line in block.lines), sep="\n")
        case Code():
            print(block.text)
        case Stats():
            print(", ".join(f"{stat.label}: {stat.value}" for stat in block.stats))
        case Gallery():
            for example in block.examples[: None if block.layout == "rows" else _EXAMPLES]:
                print(f"  - {printable(example.text or example.title)}")
        case Steps():
            for number, step in enumerate(block.steps, start=1):
                print(f"  {number}. {step.title}. {step.text}")
                if step.command:
                    print(f"       {step.command}")
    if block.caption and not (isinstance(block, Gallery) and block.layout != "rows"):  # which is about its pictures
        print(block.caption)


def _print_table(table: Table) -> None:
    """A terminal may have no bold, so a star marks such a figure. There is room for an interval in the last column."""
    grid = rich.table.Table(box=None, pad_edge=False, show_header=any(table.header))
    # Where the terminal is too narrow, the widest column of text gives way, so that no name or figure is cut short.
    widths = [max((len(row[column].text) for row in table.cells), default=0) for column in range(table.text_columns)]
    widest = widths.index(max(widths))
    for column, name in enumerate(table.header):
        grid.add_column(
            for_terminal(name),
            justify="left" if column < table.text_columns else "right",
            no_wrap=column != widest,
            overflow="fold" if column == widest else "ellipsis",
        )
    has_stars = any(cell.is_bold for row in table.cells for cell in row[1:])
    for row in table.cells:
        texts = [row[0].text, *(cell.text + ("*" if cell.is_bold else " " * has_stars) for cell in row[1:])]
        if row[-1].interval:
            texts[-1] += f"({interval(row[-1].interval)})"
        grid.add_row(*map(for_terminal, texts))
    # Users' names are printed as they are, and never read as markup.
    width = None if sys.stdout.isatty() else _PIPED_WIDTH
    Console(width=width, color_system=None, markup=False, emoji=False, highlight=False, soft_wrap=True).print(grid)
