"""Image operators. Each works on a whole batch on the device, with its own parameters for every image."""

from fuzzlens.mutators import attacks, conditions, geometric, pixel  # noqa: F401 (importing them registers their mutators)
from fuzzlens.mutators.base import Mutator, Parameters, Target, build_mutator
from fuzzlens.mutators.fill import choose_fill
from fuzzlens.mutators.severity import apply_condition

__all__ = ["Mutator", "Parameters", "Target", "apply_condition", "build_mutator", "choose_fill"]
