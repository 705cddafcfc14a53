"""Running a user's Python files, which define mutators, criteria and strategies.

A run stores the files as its `plugins`, so that any process can load them. Only a process that needs the code does.
"""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from fuzzlens import lfs
from fuzzlens.errors import SettingsError, describe
from fuzzlens.importing import import_file
from fuzzlens.paths import require_owner

_FILE_AND_REST = re.compile(r"(.+?\.py)(?::(.*))?", re.DOTALL)

# By the prefix of a name, what gives the `file.py:function` that it stands for. The library adds its own.
FINDERS: dict[str, Callable[[str], str]] = {}
_imported: dict[Path, tuple[bytes, ModuleType]] = {}  # each file's content when it was run, and its module


def split_file(spelling: str) -> tuple[str | None, str]:
    """The file and the rest in text such as `mine.py:haze:severity=2`. Other text has no file."""
    match = _FILE_AND_REST.fullmatch(spelling.strip())
    if match is None:
        return None, spelling
    return match[1], match[2] or ""


def with_file(spelling: str) -> str:
    """The spelling with its file and function in place of a name such as `library:haze`. Any other stays as it is."""
    prefix, _, rest = spelling.strip().partition(":")
    name, colon, arguments = rest.partition(":")
    return FINDERS[prefix](name) + colon + arguments if prefix in FINDERS else spelling


def mutator_functions(file: str) -> list[str]:
    """The public names in a file that could be mutators: its own functions, and the transforms that it builds."""
    code = load_file(file)
    names = []
    for name, value in vars(code).items():
        origin = getattr(value, "__module__", None) or ""
        is_own = origin == code.__name__ or type(value).__module__.startswith("torchvision.transforms")
        if is_own and callable(value) and not isinstance(value, type) and not name.startswith("_"):
            names.append(name)
    return names


def whole_path(file: str) -> Path:
    return Path(os.path.expanduser(file)).absolute()  # noqa: PTH111 (pathlib's raises for an unknown user)


def load_file(file: str) -> ModuleType:
    """The file's module. It is run again only if it has been edited."""
    require_owner("a Python file")
    path = whole_path(file)
    lfs.refuse_pointer(path, SettingsError)
    try:
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read {path}: {getattr(error, 'strerror', error)}. Check the path.") from None
    if path not in _imported and (module := _imported_by_the_program(path)):
        _imported[path] = (content, module)
    if path not in _imported or _imported[path][0] != content:
        try:
            _imported[path] = (content, import_file(path))
        except (Exception, SystemExit) as error:
            raise SettingsError(f"{file} raised {describe(error)}. The file must run when it is imported.") from error
    _, code = _imported[path]
    return code


def was_loaded(file: str) -> bool:
    return whole_path(file) in _imported


def _imported_by_the_program(path: Path) -> ModuleType | None:
    for name, module in list(sys.modules.items()):
        origin = getattr(module, "__dict__", {}).get("__file__")  # not its attribute, which may set off a lazy import
        if origin == str(path) and name.rpartition(".")[2] == path.stem:
            return module
    return None
