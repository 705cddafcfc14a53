"""MindArmour 1.1's `fuzz_testing` classes, for a PyTorch model. `docs/mindarmour.md` lists the departures."""

from fuzzlens.mindarmour.fuzzer import Fuzzer
from fuzzlens.mindarmour.metrics import ModelCoverageMetrics
from fuzzlens.mindarmour.model import Model

__all__ = ["Fuzzer", "Model", "ModelCoverageMetrics"]
