"""Coverage criteria. Each takes the same reading, returns every input's gain, and has a differentiable objective."""

from fuzzlens.coverage.base import Criterion
from fuzzlens.coverage.profile import Profile, load_profile
from fuzzlens.coverage.space import NeuronSpace
from fuzzlens.coverage.tracker import Tracker

__all__ = ["Criterion", "NeuronSpace", "Profile", "Tracker", "load_profile"]
