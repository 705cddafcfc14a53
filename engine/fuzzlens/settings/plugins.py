"""Mutators, criteria and strategies that are defined in a user's Python files.

A run stores the files as its `plugins`, so that any process can load them. Only a process that needs the code does.
"""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from fuzzlens.errors import SettingsError, describe
from fuzzlens.importing import import_file
from fuzzlens.paths import require_owner
from fuzzlens.settings.base import Component
from fuzzlens.settings.functions import member_for
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.text import join_truncated

_FILE_AND_REST = re.compile(r"(.+?\.py)(?::(.*))?", re.DOTALL)

_imported: dict[Path, tuple[bytes, ModuleType]] = {}  # each file's content when it was run, and its module


def split_file(spelling: str) -> tuple[str | None, str]:
    """The file and the rest in text such as `mine.py:haze:severity=2`. Other text has no file."""
    match = _FILE_AND_REST.fullmatch(spelling.strip())
    if match is None:
        return None, spelling
    return match[1], match[2] or ""


def load_plugins(plugins: Iterable[str]) -> None:
    """Define what is in each `file.py`, and make each `file.py:function` a mutator."""
    for plugin in plugins:
        file, name = split_file(plugin)
        if file is None:
            raise SettingsError(f"The plugin {plugin} is no Python file. Give a path that ends with .py.")
        if name:
            member_in_file(MutatorSettings, file, name)
        elif not _was_run_by_the_program(file):
            _load(file)


def _was_run_by_the_program(file: str) -> bool:
    """Whether the file's classes are members already, and not because it was loaded here. It may be a script."""
    families = [family for family in Component.__subclasses__() if "members" in vars(family)]
    is_in_use = any(member.plugin == file for family in families for member in family.members.values())
    return is_in_use and _whole_path(file) not in _imported


def member_in_file(family: type[Component], file: str, name: str) -> type[Any]:
    """The family's member that is called `name` in a file: by its own name or its class's, or a mutator's function."""
    code = _load(file)
    members = [member for member in _members_in(code) if issubclass(member, family)]
    value = vars(code).get(name)
    for member in members:
        if name.lower() == member.name or value in (member, member.implementation or member):
            return member
    if family is MutatorSettings and callable(value):
        return member_for(value, name, file=_whole_path(file))

    choices = [member.name for member in members]
    if family is MutatorSettings:
        choices += mutator_functions(file)
    wanted = f"defines no {family.family} {name!r}" if name else f"needs the name of a {family.family} after a colon"
    raise SettingsError(f"{file} {wanted}. It has {join_truncated(choices) or 'none'}.")


def mutator_functions(file: str) -> list[str]:
    """The public names in a file that could be mutators: its own functions, and the transforms that it builds."""
    code = _load(file)
    names = []
    for name, value in vars(code).items():
        origin = getattr(value, "__module__", None) or ""
        is_own = origin == code.__name__ or type(value).__module__.startswith("torchvision.transforms")
        if is_own and callable(value) and not isinstance(value, type) and not name.startswith("_"):
            names.append(name)
    return names


def _whole_path(file: str) -> Path:
    return Path(os.path.expanduser(file)).absolute()  # noqa: PTH111 (pathlib's raises for an unknown user)


def _load(file: str) -> ModuleType:
    """The file's module. It is run again only if it has been edited."""
    require_owner("a Python file")
    path = _whole_path(file)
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
    for member in _members_in(code):
        member.members[member.name] = member  # another file may have taken the name meanwhile
    return code


def _imported_by_the_program(path: Path) -> ModuleType | None:
    for name, module in list(sys.modules.items()):
        origin = getattr(module, "__dict__", {}).get("__file__")  # not its attribute, which may set off a lazy import
        if origin == str(path) and name.rpartition(".")[2] == path.stem:
            return module
    return None


def _members_in(code: ModuleType) -> list[type[Component]]:
    """The settings classes from outside FuzzLens that a module defines or imports."""
    classes = [value for value in vars(code).values() if isinstance(value, type) and issubclass(value, Component)]
    return [member for member in classes if "name" in vars(member) and not member.is_built_in()]
