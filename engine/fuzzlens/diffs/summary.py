"""A diff as plain values: the object that `--json` prints, the rows of its CSV, and its warnings."""

from typing import Any

import numpy as np

from fuzzlens.diffs import wording
from fuzzlens.diffs.comparison import CLEAN_IMAGES
from fuzzlens.diffs.results import ALL_CONDITIONS, Part, Results, read_results
from fuzzlens.presentation import job_summary
from fuzzlens.runs.diffs import NEW, OLD, DiffStore
from fuzzlens.runs.scorecards import CLEAN
from fuzzlens.scorecards.intervals import wilson
from fuzzlens.scorecards.summary import is_near_chance
from fuzzlens.text import plural

_FEW_IMAGES = 100
_MOST_DISAGREEMENT = 0.5  # on clean images, before two models of one task look wrongly matched


def summarise(store: DiffStore) -> dict[str, Any]:
    """The object that `--json` prints. Until one image is done, its lists are empty and its figures are None."""
    summary = {**job_summary.position(store), "warnings": warnings(store)}
    results = read_results(store)
    if results is None:
        figures = dict.fromkeys(("verdict", "measure", "tolerance", "clean", "overall"))
        lists: dict[str, list[Any]] = {
            key: [] for key in ("conditions", "cells", "classes", "regressions", "sentences")
        }
        return {**summary, "images": 0, **figures, **lists}
    return {
        **summary,
        "images": results.images,
        "verdict": results.verdict.value,
        "measure": _measure(results),
        "tolerance": results.setup.tolerance,
        "clean": row(results, results.part(CLEAN_IMAGES)),
        "overall": row(results, results.part(ALL_CONDITIONS)),
        "conditions": [row(results, results.part(name)) for name in results.comparison.conditions],
        "cells": [row(results, results.part(*cell)) for cell in results.comparison.cells],
        "classes": [row(results, part) for part in results.classes(ALL_CONDITIONS)],
        "regressions": [row(results, part) for part in results.losses],
        "sentences": [wording.headline(results), *wording.reasons(results)],
    }


def _measure(results: Results) -> str:
    return "accuracy" if results.setup.is_labelled else "agreement"


def row(results: Results, part: Part) -> dict[str, Any]:
    """A part's figures. `severity` and `class` are None where it has all of them."""
    change = part.change
    return {
        "condition": part.subject,
        "severity": part.severity,
        "class": None if part.label is None else results.setup.class_name(part.label),
        "old": change.old,
        "new": change.new,
        "fixed": change.fixed,
        "broken": change.broken,
        "difference": change.difference.value,
        "low": change.difference.low,
        "high": change.difference.high,
        "clear": change.is_better or change.is_worse,
        "images": change.images,
        "inputs": change.inputs,
    }


def all_rows(results: Results) -> list[dict[str, Any]]:
    """A row for everything that was compared."""
    return [{**row(results, part), "measure": _measure(results)} for part in results.parts.values()]


def guessing_models(results: Results) -> list[str]:
    """Which of `old` and `new` read the clean images little better than guessing would."""
    if not results.setup.is_labelled:
        return []
    found = []
    for model, is_right in (("old", results.old_is_right), ("new", results.new_is_right)):
        if is_near_chance(wilson(int(is_right[:, CLEAN].sum()), results.images), results.setup.classes):
            found.append(model)
    return found


def warnings(store: DiffStore) -> list[str]:
    """What is doubtful about the set-up, and about the results so far."""
    found = store.setup_warnings()
    results = read_results(store)
    if results is None:
        return found
    setup = results.setup
    if setup.hashes["old model"] == setup.hashes["new model"] and results.has_same_answers:
        found.append("Both models have the same weights. To compare another checkpoint, give it as --new-weights.")
    if setup.images < _FEW_IMAGES:
        images = plural(setup.images, "image")
        found.append(f"With only {images}, just a large difference can be clear. A few hundred show smaller ones.")
    for model in guessing_models(results):
        found.append(
            f"The {model} model reads the clean images little better than guessing. Its class names or its "
            "preprocessing may be wrong: run the health check (`fuzzlens check`) on it."
        )
    if not setup.is_labelled and results.comparison.clean.difference.high < -_MOST_DISAGREEMENT:
        found.append(
            "The models disagree on most of the clean images. If one is a copy of the other, its class names or its "
            "preprocessing may be wrong (--new-classes, --new-size, --new-normalise)."
        )
    for model, side in (("old", OLD), ("new", NEW)):
        if count := np.count_nonzero(results.answers.predictions[:, :, side] == setup.no_answer):
            found.append(f"The {model} model gave NaN or infinity for {plural(int(count), 'input')}.")
    return found
