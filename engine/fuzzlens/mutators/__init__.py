"""Image operators. Each works on a whole batch on the device, with its own parameters for every image."""

from fuzzlens.mutators import attacks, geometric, pixel  # noqa: F401 (importing them registers their mutators)
from fuzzlens.mutators.base import Mutator, Parameters, Target, build_mutator

__all__ = ["Mutator", "Parameters", "Target", "build_mutator"]
