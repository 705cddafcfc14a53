"""A study as rows, for the terminal, CSV files and `--json`."""

import math
from typing import Any

from fuzzlens.settings.study import Arm
from fuzzlens.study.analysis import Analysis, Study
from fuzzlens.study.measures import MEASURES, estimate_text, is_share
from fuzzlens.study.verdicts import verdicts


def cell_rows(study: Study) -> list[dict[str, Any]]:
    """A row per finished cell, with every measure and each criterion's improvement. Empty means nothing to measure."""
    cells, rows = study.settings.cells, []
    for result in sorted(study.results, key=lambda result: result.cell):
        repeat, arm, model = cells[result.cell]
        values = {key: each.value(result, "") for key, each in MEASURES.items() if not each.by_criterion}
        for name in (criterion.spelling for criterion in study.settings.criteria):
            values[f"{name} {'points' if is_share(name) else 'count'} gained"] = MEASURES["coverage"].value(
                result, name
            )
        rows.append(
            {"model": model, "strategy": arm.strategy, "guide": arm.guide, "repeat": repeat}
            | {key: getattr(result, key) for key in ("device", "inputs", "passes", "seconds")}
            | {_column(study, key): None if math.isnan(value) else round(value, 6) for key, value in values.items()}
        )
    return rows


def _column(study: Study, key: str) -> str:
    return "unchecked" if key == "confirmed" and not study.settings.refereed else key


def comparison_rows(analysis: Analysis) -> list[dict[str, Any]]:
    rows = []
    for each in analysis.comparisons:
        ours, theirs = (analysis.estimate(arm, each.arm.guide) for arm in (each.arm, each.other))
        rows.append(
            {
                "measure": _column(analysis.study, analysis.measure.key),
                "family": each.family,
                "strategy": each.arm.strategy,
                "guide": each.arm.guide,
                "mean": ours and ours.mean,
                "margin": ours and ours.margin,
                "other_strategy": each.other.strategy,
                "other_guide": each.other.guide,
                "other_mean": theirs and theirs.mean,
                "other_margin": theirs and theirs.margin,
                "a12": each.effect,
                "p": each.p,
                "corrected_p": each.corrected_p,
                "outcome": each.outcome,
            }
        )
    return rows


def everything(study: Study) -> dict[str, Any]:
    """The cells, and each measure's comparisons and verdicts over all the models."""
    analyses = {key: Analysis(study, measure) for key, measure in MEASURES.items()}
    return {
        "cells": cell_rows(study),
        "comparisons": [row for analysis in analyses.values() for row in comparison_rows(analysis)],
        "verdicts": {key: verdicts(analysis) for key, analysis in analyses.items()},
    }


def grid(analysis: Analysis) -> tuple[list[str], list[list[str]]]:
    """A header, then a row per arm. By criterion, a baseline has a row for each."""
    rows = []
    for arm in analysis.study.settings.arms:
        yardsticks = analysis.criteria if analysis.measure.by_criterion and not arm.guide else [arm.guide]
        for name in yardsticks:
            value = f"{estimate_text(analysis.estimate(arm, name))} {analysis.measure.unit(name)}"
            versus = analysis.against("baseline", arm)
            test = [f"{versus.effect:.2f}", f"{versus.corrected_p:.2g}"] if versus else ["", ""]
            rows.append([Arm(arm.strategy).label, name or "", value.strip(), *test])
    return ["strategy", "criterion", "value", "A12", "corrected p"], rows
