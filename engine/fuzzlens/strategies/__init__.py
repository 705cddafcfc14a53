"""Search strategies. They propose and observe; they never count, judge or store, so their numbers compare."""

from fuzzlens.strategies import deephunter, unguided  # noqa: F401 (importing them registers their strategies)
from fuzzlens.strategies.base import Allowance, Outcome, Proposal, Strategy, Workbench, build_strategy

__all__ = ["Allowance", "Outcome", "Proposal", "Strategy", "Workbench", "build_strategy"]
