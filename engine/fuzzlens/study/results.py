"""A study as rows, for the terminal, CSV files and `--json`."""

import math
from typing import Any

from fuzzlens.study.analysis import Analysis, Study
from fuzzlens.study.measures import MEASURES, is_share
from fuzzlens.study.store import CellResult
from fuzzlens.study.verdicts import verdicts


def cell_rows(study: Study) -> list[dict[str, Any]]:
    """A row per finished cell, with every measure and each criterion's improvement. None means nothing to measure."""
    cells = study.settings.cells
    rows = []
    for result in sorted(study.results, key=lambda result: result.cell):
        cell = cells[result.cell]
        row = {
            "model": cell.model,
            "strategy": cell.arm.strategy,
            "guide": cell.arm.guide,
            "repeat": cell.repeat,
            "device": result.device,
            "inputs": result.inputs,
            "passes": result.passes,
            "seconds": result.seconds,
        }
        for column, value in _measured_values(study, result).items():
            row[column] = None if math.isnan(value) else round(value, 6)
        rows.append(row)
    return rows


def _measured_values(study: Study, result: CellResult) -> dict[str, float]:
    """A cell's final values, by the names of their columns."""
    values = {}
    for key, measure in study.measures.items():
        if not measure.by_criterion:
            values[_column_name(study, key)] = measure.value(result, criterion="")
    for criterion in study.settings.criteria:
        name = criterion.spelling
        unit = "points" if is_share(name) else "count"
        values[f"{name} {unit} gained"] = MEASURES["coverage"].value(result, name)
    return values


def _column_name(study: Study, measure_key: str) -> str:
    if measure_key == "confirmed" and not study.settings.refereed:
        return "unchecked"
    return measure_key


def comparison_rows(analysis: Analysis) -> list[dict[str, Any]]:
    """A row per comparison, with both arms' estimates."""
    rows = []
    for comparison in analysis.comparisons:
        estimate = analysis.estimate(comparison.arm, comparison.arm.guide)
        other_estimate = analysis.estimate(comparison.other, comparison.arm.guide)
        rows.append(
            {
                "measure": _column_name(analysis.study, analysis.measure.key),
                "family": comparison.family,
                "strategy": comparison.arm.strategy,
                "guide": comparison.arm.guide,
                "mean": estimate.mean if estimate else None,
                "margin": estimate.margin if estimate else None,
                "other_strategy": comparison.other.strategy,
                "other_guide": comparison.other.guide,
                "other_mean": other_estimate.mean if other_estimate else None,
                "other_margin": other_estimate.margin if other_estimate else None,
                "a12": comparison.effect,
                "p": comparison.p,
                "corrected_p": comparison.corrected_p,
                "outcome": comparison.outcome,
            }
        )
    return rows


def everything(study: Study) -> dict[str, Any]:
    """The cells, and each measure's comparisons and verdicts over all the models."""
    analyses = {key: Analysis(study, measure) for key, measure in study.measures.items()}
    return {
        "cells": cell_rows(study),
        "comparisons": [row for analysis in analyses.values() for row in comparison_rows(analysis)],
        "verdicts": {key: verdicts(analysis) for key, analysis in analyses.items()},
    }
