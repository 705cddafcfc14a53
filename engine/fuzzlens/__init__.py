"""FuzzLens shows where an image classifier breaks.

The names below load on first use, so that importing the package does not import torch.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzzlens.assessments.api import Assessment, assess, open_assessment
    from fuzzlens.audits.api import Audit, audit, open_audit
    from fuzzlens.audits.mark import Mark
    from fuzzlens.campaign.api import Run, fuzz, measure, open_run
    from fuzzlens.diffs.api import Diff, diff, open_diff
    from fuzzlens.errors import FuzzLensError
    from fuzzlens.health.api import check
    from fuzzlens.repair.api import Repair, open_repair, repair
    from fuzzlens.repair.remedy import Remedy
    from fuzzlens.replays.api import Replay, replay
    from fuzzlens.scorecards.api import Scorecard, open_scorecard, scorecard
    from fuzzlens.settings.mutators import add_mutator
else:
    # Python binds a subpackage to its name here when it is first imported. Once that is over, the name is free for the
    # function, and `from fuzzlens.repair.remedy import Remedy` still works.
    import_module("fuzzlens.repair")
    del globals()["repair"]

_NAMES = {
    "assessments.api": ["Assessment", "assess", "open_assessment"],
    "audits.api": ["Audit", "audit", "open_audit"],
    "audits.mark": ["Mark"],
    "campaign.api": ["Run", "fuzz", "measure", "open_run"],
    "diffs.api": ["Diff", "diff", "open_diff"],
    "errors": ["FuzzLensError"],
    "health.api": ["check"],
    "repair.api": ["Repair", "open_repair", "repair"],
    "repair.remedy": ["Remedy"],
    "replays.api": ["Replay", "replay"],
    "scorecards.api": ["Scorecard", "open_scorecard", "scorecard"],
    "settings.mutators": ["add_mutator"],
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULE_OF)

if sys.platform == "darwin":
    # What has no kernel on Apple's GPU then runs on the CPU. PyTorch reads this when it is imported.
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'fuzzlens' has no attribute {name!r}")
    import_module("fuzzlens.features")
    return getattr(import_module(f"fuzzlens.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
