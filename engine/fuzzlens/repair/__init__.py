"""Retraining a copy of a model against what broke it, beside controls, and measuring what that bought.

The package can be called: `fuzzlens.repair(...)` is `fuzzlens.api.repairs.repair(...)`, which describes the arguments.
"""

import pkgutil
import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    """Python binds `fuzzlens.repair` to this package when any of its modules is imported, so no function could stay."""

    def __call__(self, *arguments: Any, **settings: Any) -> Any:
        return pkgutil.resolve_name("fuzzlens.api.repairs:repair")(*arguments, **settings)


sys.modules[__name__].__class__ = _CallablePackage
