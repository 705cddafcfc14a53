"""Search strategies. They propose and observe; they never count, judge or store, so their numbers compare."""

from fuzzlens.strategies import deephunter, fuzzgan, unguided  # noqa: F401 (importing them registers their strategies)
from fuzzlens.strategies.base import Allowance, Operator, Outcome, Proposal, Strategy, Workbench, build_strategy

__all__ = ["Allowance", "Operator", "Outcome", "Proposal", "Strategy", "Workbench", "build_strategy"]
