"""MindArmour 1.1's `fuzz_testing` classes, for a PyTorch model. `docs/mindarmour.md` lists the departures.

The classes load on first use, so that the Campaign page can read a `mutate_config` without importing torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzzlens.mindarmour.fuzzer import Fuzzer
    from fuzzlens.mindarmour.metrics import ModelCoverageMetrics
    from fuzzlens.mindarmour.model import Model

__all__ = ["Fuzzer", "Model", "ModelCoverageMetrics"]
_MODULE_OF = {"Fuzzer": "fuzzer", "Model": "model", "ModelCoverageMetrics": "metrics"}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
