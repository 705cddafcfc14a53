"""Search strategies. They propose and observe; they never count, judge or store, so their numbers compare."""

# Importing a strategy registers it.
from fuzzlens.strategies import adaptive, baselines, deephunter, deepxplore, dlfuzz, fuzzgan, survey  # noqa: F401
from fuzzlens.strategies.base import Allowance, Outcome, Proposal, SearchContext, Strategy, build_strategy
from fuzzlens.strategies.lineages import Operator

__all__ = ["Allowance", "Operator", "Outcome", "Proposal", "SearchContext", "Strategy", "build_strategy"]
