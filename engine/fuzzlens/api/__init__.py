"""The Python API: campaigns, scorecards, diffs, coverage and health checks. Importing it does not import torch."""

from fuzzlens.api.diffs import Diff, diff, open_diff
from fuzzlens.api.functions import check, fuzz, measure
from fuzzlens.api.run import Run, open_run
from fuzzlens.api.scorecards import Scorecard, open_scorecard, scorecard

__all__ = [
    "Diff",
    "Run",
    "Scorecard",
    "check",
    "diff",
    "fuzz",
    "measure",
    "open_diff",
    "open_run",
    "open_scorecard",
    "scorecard",
]
