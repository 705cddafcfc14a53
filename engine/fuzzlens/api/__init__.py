"""The Python API: campaigns, scorecards, coverage and health checks. Importing it does not import torch."""

from fuzzlens.api.functions import check, fuzz, measure
from fuzzlens.api.run import Run, open_run
from fuzzlens.api.scorecards import Scorecard, open_scorecard, scorecard

__all__ = ["Run", "Scorecard", "check", "fuzz", "measure", "open_run", "open_scorecard", "scorecard"]
