"""Mutators that consult the model: through its gradient, or through its answers alone."""

# Importing these registers their mutators.
from fuzzlens.models.gradients import GRADIENT_PASSES
from fuzzlens.mutators.attacks import apgd, minimal, queries, saliency, universal  # noqa: F401
from fuzzlens.mutators.attacks.signed import Fgsm, Iterative, Mdiim, Pgd, diversify

__all__ = ["GRADIENT_PASSES", "Fgsm", "Iterative", "Mdiim", "Pgd", "diversify"]
