"""Coverage criteria. Each reads the same `[batch, neurons]` matrix and returns every input's exact gain."""

from fuzzlens.coverage.profile import Profile, load_profile
from fuzzlens.coverage.tracker import Tracker

__all__ = ["Profile", "Tracker", "load_profile"]
