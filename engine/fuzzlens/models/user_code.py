"""Building a module with a user's own Python file, as `file.py:callable` asks."""

import hashlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from torch import nn

from fuzzlens.errors import ModelError, describe
from fuzzlens.models.network import plain_module


def build_from_file(file: str, name: str) -> nn.Module:
    """The module that `name` in `file` gives: a function or class that takes no arguments, or a ready module."""
    source = f"{file}:{name}"
    if not os.path.isfile(file):  # noqa: PTH113 (pathlib's raises for an over-long name)
        raise ModelError(f"The model file {file} does not exist. Check the path.")
    try:
        code = _import_file(Path(file).absolute())
        model = vars(code).get(name)
        if callable(model) and not isinstance(model, nn.Module):
            model = model()
    except (Exception, SystemExit) as error:
        raise ModelError(f"{source} raised {describe(error)}. It must build the model with no arguments.") from error
    if name not in vars(code):
        builders = ", ".join(_defined_in(code)) or "it has none"
        raise ModelError(f"{file} defines no {name!r}. Name one of its builders: {builders}.")
    return plain_module(source, model)


def _defined_in(code: ModuleType) -> list[str]:
    """The names of a file's own functions and classes, without those that it imports."""
    return [name for name, value in vars(code).items() if getattr(value, "__module__", None) == code.__name__]


def _import_file(path: Path) -> ModuleType:
    name = "_fuzzlens_model_" + hashlib.sha256(bytes(path)).hexdigest()[:12]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    code = importlib.util.module_from_spec(spec)
    sys.modules[name] = code
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that its neighbours import but shadow nothing
    # Compiled afresh: cached bytecode can miss an edit made within the same second.
    exec(compile(path.read_bytes(), str(path), "exec"), vars(code))
    return code
