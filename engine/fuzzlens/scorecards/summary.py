"""A scorecard as plain values: the object that `--json` prints, and the rows of its table."""

from dataclasses import asdict
from typing import Any

from fuzzlens.presentation import job_summary
from fuzzlens.runs.scorecards import ScorecardStore
from fuzzlens.scorecards import sentences
from fuzzlens.scorecards.intervals import Estimate
from fuzzlens.scorecards.results import Results, read_results
from fuzzlens.scorecards.worst_case import WorstCase
from fuzzlens.text import plural

_FEW_IMAGES = 30
_NEAR_CHANCE = 1.5  # times the accuracy of guessing


def summarise(store: ScorecardStore) -> dict[str, Any]:
    """The object that `--json` prints. Until one image is done, it has no cells, and its figures are None."""
    summary = job_summary.position(store)
    summary["warnings"] = warnings(store)
    results = read_results(store)
    if results is None:
        figures = dict.fromkeys(("measure", "clean", "clean_low", "clean_high", "expected", "mce", "worst_case"))
        return {**summary, "images": 0, **figures, "cells": [], "conditions": [], "sentences": []}
    traffic = store.traffic()
    worst_case = WorstCase.of(store)
    return {
        **summary,
        "images": results.images,
        "measure": _measure(results),
        "clean": results.clean.value,
        "clean_low": results.clean.low,
        "clean_high": results.clean.high,
        "expected": _as_accuracy(results.expected(traffic)) if traffic else None,
        "mce": asdict(results.mce) if results.mce else None,
        "worst_case": worst_case.plain() if worst_case else None,
        "cells": [
            {"condition": cell.condition.name, "severity": cell.severity, **_as_accuracy(cell.accuracy)}
            for cell in results.cells
        ],
        "conditions": [{"condition": name, **_as_accuracy(mean)} for name, mean in results.means.items()],
        "sentences": sentences.opening(results),
    }


def _measure(results: Results) -> str:
    return "accuracy" if results.setup.is_labelled else "agreement"


def _as_accuracy(estimate: Estimate) -> dict[str, float]:
    return {"accuracy": estimate.value, "low": estimate.low, "high": estimate.high}


def cell_rows(results: Results) -> list[dict[str, Any]]:
    """A row for each cell. `broken` counts the images that are read rightly when clean, and wrongly there."""
    return [
        {
            "condition": cell.condition.name,
            "severity": cell.severity,
            **_as_accuracy(cell.accuracy),
            "images": results.images,
            "broken": results.broken(cell.column),
            "clean": results.clean.value,
            "measure": _measure(results),
            "strength": cell.strength,
        }
        for cell in results.cells
    ]


def is_near_chance(accuracy: Estimate, classes: int) -> bool:
    """Whether an accuracy is clearly little better than guessing."""
    return accuracy.high < _NEAR_CHANCE / classes


def warnings(store: ScorecardStore) -> list[str]:
    """What is doubtful about the set-up, and about the results so far."""
    found = store.setup_warnings()
    results = read_results(store)
    if results is None:
        return found
    setup = results.setup
    if setup.images < _FEW_IMAGES:
        found.append(
            f"With only {plural(setup.images, 'image')} the intervals are wide. A few hundred tell conditions apart."
        )
    if setup.is_labelled and is_near_chance(results.clean, setup.classes):
        found.append(
            f"The model reads only {results.clean.value:.0%} of the clean images rightly, which is little better than "
            "guessing. Its labels or its preprocessing may be wrong: run the health check (`fuzzlens check`)."
        )
    if results.non_finite:
        found.append(f"The model gave NaN or infinity for {plural(results.non_finite, 'picture')}, counted as wrong.")
    if worst_case := WorstCase.of(store):
        found += worst_case.warnings
    return found
