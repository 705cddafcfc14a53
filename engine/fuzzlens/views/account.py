"""The account of what was tested, arranged for the terminal, for JSON, and for the report and the pages."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from fuzzlens.records import Fact


def to_json(facts: Iterable[Fact], warnings: Iterable[str]) -> dict[str, Any]:
    """The keys `tested` and `warnings` of a command's JSON."""
    return {"tested": [asdict(fact) for fact in facts], "warnings": list(warnings)}


def short_rows(facts: Iterable[Fact]) -> list[tuple[str, str]]:
    """Each topic with its first fact. It leaves out the other models' details, and what is shown as a warning."""
    rows: dict[str, str] = {}
    for fact in facts:
        if not fact.about and not fact.doubtful:
            rows.setdefault(fact.topic, fact.text)
    return list(rows.items())


def sections(facts: Sequence[Fact]) -> dict[str, list[Fact]]:
    """The facts by what they are about. Those of the model under test come first, under the empty name."""
    by_name: dict[str, list[Fact]] = {"": []}
    for fact in facts:
        by_name.setdefault(fact.about, []).append(fact)
    return {name: found for name, found in by_name.items() if found}
