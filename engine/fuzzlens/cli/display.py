"""Printing a command's result: a run of any kind, or a measurement."""

from typing import Any

from fuzzlens.cli.reporters import reporter_for
from fuzzlens.cli.terminal import Bar, console, print_coverage, print_json, print_notes, print_table, progress_bar
from fuzzlens.records import Measurement
from fuzzlens.runs import Store, control
from fuzzlens.text import plural

__all__ = [
    "Bar",
    "console",
    "print_json",
    "print_measurement",
    "print_notes",
    "print_run",
    "print_table",
    "progress_bar",
    "summarise",
]

_MAX_DEAD_NEURONS = 10


def summarise(store: Store) -> dict[str, Any]:
    """The run's entry in `fuzzlens runs --json`."""
    return reporter_for(store).summary()


def print_run(store: Store, as_json: bool) -> None:
    reporter = reporter_for(store)
    print_notes(reporter.notes())
    if as_json:
        print_json(reporter.result())
        return
    reporter.print_result()
    if control.status(store).state.resumable:
        print(f"Carry on with: fuzzlens resume {store.id}")


def print_measurement(result: Measurement) -> None:
    print_notes(result.notes)
    images = plural(result.images, "image")
    if result.accuracy is None:
        print(f"{images}.")
    else:
        print(f"{images}, {result.accuracy:.2%} classified correctly.")
    print_coverage(result.coverage, result.cells, result.neurons, result.layers)
    if result.dead:
        names = result.dead[:_MAX_DEAD_NEURONS]
        if len(result.dead) > _MAX_DEAD_NEURONS:
            names.append("…")
        print(f"{plural(len(result.dead), 'dead neuron')}: {', '.join(names)}")
