"""Keeps the old names in `renamed.py` working, each with a `DeprecationWarning`.

An import hook adds them as each module is loaded, so no other module has to mention an old name.
"""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from operator import attrgetter
from types import ModuleType
from typing import Any

from fuzzlens import renamed


def install() -> None:
    sys.meta_path.insert(0, _OldNameFinder())


class _OldNameFinder(MetaPathFinder):
    """Claims the modules that the table mentions, whether or not they still have a file."""

    def __init__(self) -> None:
        keys = [*renamed.MODULES, *renamed.NAMES, *renamed.ATTRIBUTES]
        self._modules = {key.partition(":")[0] for key in keys}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._modules and not renamed_arguments(name):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None:
            return ModuleSpec(name, _OldNameLoader(None))
        spec.loader = _OldNameLoader(spec.loader)
        return spec


class _OldNameLoader(Loader):
    """Runs a module's file, if it still has one, and then adds its old names."""

    def __init__(self, file_loader: Loader | None) -> None:
        self._file_loader = file_loader

    def __getattr__(self, name: str) -> Any:
        """`python -m` and tracebacks ask a loader for the module's code and source."""
        return getattr(self._file_loader, name)

    def exec_module(self, module: ModuleType) -> None:
        if self._file_loader:
            self._file_loader.exec_module(module)
        _add_module_names(module)
        _add_attributes(module)
        _add_arguments(module)


def renamed_arguments(module_name: str) -> dict[str, str]:
    """The new name of each argument that was renamed in a module's functions, by its old name."""
    found = {}
    for (old, new), places in renamed.ARGUMENTS.items():
        if any(module_name == place or module_name.startswith(f"{place}.") for place in places):
            found[old] = new
    return found


def _warn(old: str, new: str) -> None:
    warnings.warn(f"{old} is now {new}.", DeprecationWarning, stacklevel=3)


def _add_module_names(module: ModuleType) -> None:
    new_names = renamed.NAMES.get(module.__name__, {})
    new_modules = renamed.MODULES.get(module.__name__, ())

    def look_up(name: str) -> Any:
        if name == "__all__" and module.__spec__ and not module.__spec__.has_location:
            return [*_public_names(new_modules), *new_names]
        if not name.startswith("_"):
            new_name = new_names.get(name, name)
            for home in map(import_module, (module.__name__, *new_modules)):
                if new_name in vars(home):
                    _warn(f"{module.__name__}.{name}", f"{home.__name__}.{new_name}")
                    return vars(home)[new_name]
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    namespace = vars(module)
    namespace["__getattr__"] = look_up
    if "__all__" in namespace:
        namespace["__all__"] = [*namespace["__all__"], *new_names]


def _public_names(modules: Sequence[str]) -> list[str]:
    return [name for module in modules for name in vars(import_module(module)) if not name.startswith("_")]


def _add_attributes(module: ModuleType) -> None:
    for key, new_names in renamed.ATTRIBUTES.items():
        module_name, _, class_name = key.partition(":")
        if module_name == module.__name__:
            for old, new in new_names.items():
                _add_attribute(getattr(module, class_name), old, new)


def _add_attribute(owner: type, old: str, new: str) -> None:
    """`new` may lead through other attributes, as in `table.pairs`."""

    def read(instance: Any) -> Any:
        _warn(f"{owner.__name__}.{old}", f"{owner.__name__}.{new}")
        return attrgetter(new)(instance)

    def write(instance: Any, value: Any) -> None:
        _warn(f"{owner.__name__}.{old}", f"{owner.__name__}.{new}")
        path, _, last = new.rpartition(".")
        setattr(attrgetter(path)(instance) if path else instance, last, value)

    setattr(owner, old, property(read, write))


def _add_arguments(module: ModuleType) -> None:
    own = [value for value in vars(module).values() if getattr(value, "__module__", None) == module.__name__]
    for owner in [module, *filter(inspect.isclass, own)]:
        for old, new in renamed_arguments(module.__name__).items():
            for name, function in list(vars(owner).items()):
                is_own_function = inspect.isfunction(function) and function.__module__ == module.__name__
                if is_own_function and _has_only_new_argument(function, old, new):
                    setattr(owner, name, _accepting(function, old, new))


def _has_only_new_argument(function: Callable[..., Any], old: str, new: str) -> bool:
    parameters = inspect.signature(function).parameters
    return new in parameters and old not in parameters


def _accepting(function: Callable[..., Any], old: str, new: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if old in keywords:
            _warn(f"The argument {old} of {function.__qualname__}", new)
            keywords[new] = keywords.pop(old)
        return function(*arguments, **keywords)

    return call
