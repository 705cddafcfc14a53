"""The Python API: campaigns, scorecards, diffs, replays, repairs and coverage. Importing it does not import torch."""

from fuzzlens.api.diffs import Diff, diff, open_diff
from fuzzlens.api.functions import check, fuzz, measure
from fuzzlens.api.repairs import Repair, open_repair
from fuzzlens.api.replays import Replay, replay
from fuzzlens.api.run import Run, open_run
from fuzzlens.api.scorecards import Scorecard, open_scorecard, scorecard
from fuzzlens.settings.functions import add_mutator

__all__ = [
    "Diff",
    "Repair",
    "Replay",
    "Run",
    "Scorecard",
    "add_mutator",
    "check",
    "diff",
    "fuzz",
    "measure",
    "open_diff",
    "open_repair",
    "open_run",
    "open_scorecard",
    "replay",
    "scorecard",
]
