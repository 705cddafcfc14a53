"""Image operators. Each works on a whole batch on the device, with its own parameters for every image."""

# Importing these registers their mutators.
from fuzzlens.mutators import attacks, conditions, functions, geometric, pixel  # noqa: F401
from fuzzlens.mutators.base import Mutator, Parameters, Target, build_mutator
from fuzzlens.mutators.fill import choose_fill
from fuzzlens.mutators.severity import apply_condition

__all__ = ["Mutator", "Parameters", "Target", "apply_condition", "build_mutator", "choose_fill"]
