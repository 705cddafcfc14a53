"""Printing a command's result: a run of any kind, or a measurement."""

from collections.abc import Iterable
from typing import Any

from fuzzlens.cli.reporters import Reporter, reporter_for
from fuzzlens.cli.terminal import print_coverage, print_json, print_notes
from fuzzlens.presentation import account
from fuzzlens.records import Fact, Measurement
from fuzzlens.runs import Store, control
from fuzzlens.text import plural

_MAX_DEAD_NEURONS = 10


def summarise(store: Store) -> dict[str, Any]:
    """The run's entry in `fuzzlens runs --json`."""
    reporter = reporter_for(store)
    return _with_account(reporter, reporter.summary())


def _with_account(reporter: Reporter, values: dict[str, Any]) -> dict[str, Any]:
    """Every kind of run has `tested` and `warnings` in its JSON."""
    return values | account.to_json(reporter.store.tested(), reporter.warnings())


def print_account(facts: Iterable[Fact]) -> None:
    """Print a line for each topic of the account."""
    rows = account.short_rows(facts)
    if not rows:
        return
    width = max(len(topic) for topic, _ in rows)
    print("What was tested (--json has all of it):")
    for topic, text in rows:
        print(f"  {topic:{width}}  {text}")


def print_run(store: Store, as_json: bool) -> None:
    reporter = reporter_for(store)
    print_notes(reporter.notes())
    if as_json:
        print_json(_with_account(reporter, reporter.result()))
        return
    print_account(store.tested())
    reporter.print_result()
    if control.status(store).state.resumable:
        print(f"Carry on with: fuzzlens resume {store.id}")


def print_measurement(result: Measurement) -> None:
    print_notes(result.notes)
    print_account(result.tested)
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
