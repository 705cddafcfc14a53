"""Importing a user's Python file together with its neighbours and its package, and never another model's."""

import hashlib
import importlib.util
import inspect
import os
import re
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

PRIVATE_PACKAGE = "_fuzzlens_model_"  # starts the name of the package under which a model file is imported

# Ends each entry that this module puts on `sys.path`. A worker inherits the path, and must tell them from its own.
_MODEL_FOLDER_SUFFIX = os.sep + os.curdir

_neighbours: dict[str, tuple[Path, float]] = {}  # the modules imported from models' folders, with files and times


def import_roots(path: Path) -> list[Path]:
    """The folders from which a file's absolute imports may start: its own, and the one that holds its package."""
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return list(dict.fromkeys([path.parent, root]))


def import_file(path: Path) -> ModuleType:
    """Run the file at an absolute path afresh. Its relative imports work, as do those of its neighbours."""
    roots = import_roots(path)
    _forget_stale_neighbours(roots)
    _put_on_path(roots)
    package = _private_package(roots[-1])
    name = ".".join([package, *path.parent.relative_to(roots[-1]).parts, "_model_file"])
    name += hashlib.sha256(bytes(path)).hexdigest()[:12]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    code = importlib.util.module_from_spec(spec)
    sys.modules[name] = code
    known = set(sys.modules)
    try:
        # Compiled afresh: cached bytecode can miss an edit made within the same second.
        exec(compile(path.read_bytes(), str(path), "exec"), vars(code))
    finally:
        _note_neighbours(set(sys.modules) - known, roots)
    return code


def code_digest(function: Any) -> str:
    """A hash of what a callable does, as far as its own code and its repr show. Its file and its place do not count."""
    function = inspect.unwrap(function)
    if inspect.isfunction(function) or inspect.ismethod(function):
        description = f"{function.__qualname__} {_describe_code(function.__code__)}"
    else:
        description = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(function))
    return hashlib.sha256(description.encode(errors="replace")).hexdigest()


def _describe_code(code: CodeType) -> str:
    constants = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constants.append(_describe_code(constant))
        elif isinstance(constant, frozenset):
            constants.append(repr(sorted(map(repr, constant))))  # a set's own order differs between processes
        else:
            constants.append(repr(constant))
    return f"{code.co_code.hex()} {code.co_names} {constants}"


def _private_package(root: Path) -> str:
    """The name of a package whose content is `root`. A user's package called `models` then hides no other."""
    name = PRIVATE_PACKAGE + hashlib.sha256(bytes(root)).hexdigest()[:12]
    if name not in sys.modules:
        spec = ModuleSpec(name, loader=None, is_package=True)
        spec.submodule_search_locations = [str(root)]
        sys.modules[name] = importlib.util.module_from_spec(spec)
    return name


def _put_on_path(roots: list[Path]) -> None:
    """Search these folders after the program's own, so that they shadow nothing, but before earlier models'."""
    earlier_folders = [folder for folder in sys.path if str(folder).endswith(_MODEL_FOLDER_SUFFIX)]
    own_path = [folder for folder in sys.path if folder not in earlier_folders]
    new_folders = [f"{root}{_MODEL_FOLDER_SUFFIX}" for root in roots if str(root) not in own_path]
    sys.path[:] = [*own_path, *dict.fromkeys([*new_folders, *earlier_folders])]
    importlib.invalidate_caches()


def is_under(name: str, file: Path, root: Path) -> bool:
    """Whether the module `name`, whose code is in `file`, was found in `root`."""
    top_name = _top_name(name)
    return file == root / f"{top_name}.py" or file.is_relative_to(root / top_name)


def _top_name(name: str) -> str:
    return name.partition(".")[0]


def _note_neighbours(names: set[str], roots: list[Path]) -> None:
    for name in names:
        origin = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        if not isinstance(origin, str):
            continue
        file = Path(origin)
        if name.startswith(PRIVATE_PACKAGE) or any(is_under(name, file, root) for root in roots):
            _neighbours[name] = (file, _time_of(file))


def _forget_stale_neighbours(roots: list[Path]) -> None:
    """Unload the packages that were edited since, and another model's packages whose names this one uses too."""
    stale = set()
    for name, (file, time) in _neighbours.items():
        top_name = _top_name(name)
        homes = [root for root in roots if (root / f"{top_name}.py").is_file() or (root / top_name).is_dir()]
        is_namesake = bool(homes) and not any(is_under(name, file, root) for root in homes)
        if is_namesake or _time_of(file) != time:
            stale.add(top_name)
    for name in list(sys.modules):
        if _top_name(name) in stale:
            del sys.modules[name]
            _neighbours.pop(name, None)


def _time_of(file: Path) -> float:
    return file.stat().st_mtime if file.is_file() else 0.0
