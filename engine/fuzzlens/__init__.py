"""FuzzLens shows where an image classifier breaks.

The names below load on first use, so that importing the package does not import torch.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzzlens import repair
    from fuzzlens.api import (
        Diff,
        Repair,
        Replay,
        Run,
        Scorecard,
        add_mutator,
        check,
        diff,
        fuzz,
        measure,
        open_diff,
        open_repair,
        open_run,
        open_scorecard,
        replay,
        scorecard,
    )
    from fuzzlens.errors import FuzzLensError

__all__ = [
    "Diff",
    "FuzzLensError",
    "Repair",
    "Replay",
    "Run",
    "Scorecard",
    "add_mutator",
    "check",
    "diff",
    "fuzz",
    "measure",
    "open_diff",
    "open_repair",
    "open_run",
    "open_scorecard",
    "repair",
    "replay",
    "scorecard",
]


if sys.platform == "darwin":
    # What has no kernel on Apple's GPU then runs on the CPU. PyTorch reads this when it is imported.
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fuzzlens' has no attribute {name!r}")
    if name == "repair":
        return import_module("fuzzlens.repair")  # a subpackage that can also be called
    return getattr(import_module("fuzzlens.errors" if name == "FuzzLensError" else "fuzzlens.api"), name)
