"""Settings as TOML: the user's files and the bundled presets."""

import os
import re
import tomllib
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from fuzzlens import lfs
from fuzzlens.errors import SettingsError
from fuzzlens.paths import ASSETS
from fuzzlens.settings import bundled
from fuzzlens.settings.base import unknown
from fuzzlens.settings.data_options import NO_TABLE, SPLIT_WORDS
from fuzzlens.settings.model_options import HUGGING_FACE, WITH_WEIGHTS, split_weights
from fuzzlens.settings.plugins import split_file
from fuzzlens.settings.referee import LEARN
from fuzzlens.settings.run import DATA_KEYS, MODEL_KEYS, RunSettings
from fuzzlens.text import decode

PRESETS = ASSETS / "presets"
STUDIES = ASSETS / "studies"
MAX_BYTES = 1_000_000
_TOO_LARGE = 2**64
_RULES_IN_SAVED_FILES = 2  # earlier versions wrote this into every file, though nobody chose it
FILE_KEYS = ("weights", "referee_weights", "classes", "new_weights", "new_classes", "generator", "reuse")
_FOLDER_KEYS = ("referee_backbone",)
_COMPONENT_KEYS = ("plugins", "mutator", "mutators", "conditions", "guide", "criteria", "strategy", "strategies")
_SOURCE_SUFFIX = re.compile(rf"((?<=\.py):\w+|:(?i:{'|'.join(SPLIT_WORDS)}))\Z")  # as in net.py:build and pets:train


def preset_names(folder: Path = PRESETS) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.toml"))


def to_toml(settings: RunSettings) -> str:
    return tomli_w.dumps(settings.plain())


def parse_toml(content: bytes, origin: str) -> dict[str, Any]:
    """The unvalidated values in a settings file, in whichever encoding an editor saved it."""
    if len(content) > MAX_BYTES:
        raise SettingsError(f"{origin} is over 1 MB, too large for a settings file. Choose a saved .toml file.")
    if lfs.is_pointer(content):
        raise SettingsError(f"{origin} is {lfs.POINTER}. {lfs.FETCH}")
    try:
        values = tomllib.loads(decode(content))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(
            f"{origin} is not valid TOML: {error}. Text needs quotes, and a Windows path single quotes."
        ) from None
    except ValueError:  # Python reads no integer of thousands of digits
        values = {"": _TOO_LARGE}
    if _has_huge_integer(values):
        raise SettingsError(f"{origin} has a whole number of more than 64 bits, which TOML does not allow. Shorten it.")
    if not values:
        raise SettingsError(f"{origin} has no settings in it. Choose a saved .toml file, or a preset.")
    if values.get("loading_rules") == _RULES_IN_SAVED_FILES:
        del values["loading_rules"]
    return values


def _has_huge_integer(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_huge_integer, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) >= _TOO_LARGE


def read_values(source: str, folder: Path = PRESETS) -> dict[str, Any]:
    """The values of a preset in `folder`, or of a TOML file whose relative paths may start from its own folder."""
    path = folder / f"{source}.toml" if source in preset_names(folder) else Path(source).expanduser()
    if not path.is_file():
        if path.suffix.lower() == ".toml":
            raise SettingsError(f"The settings file {source} does not exist. Check the path.")
        raise SettingsError(f"{unknown('preset', source, preset_names(folder))} Or give a .toml file.")
    try:
        with path.open("rb") as file:
            return anchor_paths(parse_toml(file.read(MAX_BYTES + 1), source), path.parent)
    except OSError as error:
        raise SettingsError(f"Cannot read {source}: {error.strerror}. Check its permissions.") from None


def anchor_paths(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Make absolute each source that names a file from `folder`, so that a run can resume from anywhere."""
    sources = (*DATA_KEYS, *MODEL_KEYS, *FILE_KEYS, *_FOLDER_KEYS)
    anchored = {key: _anchor(key, value, folder) if key in sources else value for key, value in values.items()}
    anchored |= {key: _anchor_plugins(values[key], folder) for key in _COMPONENT_KEYS if key in values}
    table = values.get("labels_table")
    if isinstance(table, str) and table != NO_TABLE and not _is_inside(str(anchored.get("data")), table):
        anchored["labels_table"] = _anchor("labels_table", table, folder)
    return anchored


def _anchor_plugins(value: Any, folder: Path) -> Any:
    """One or more components, with the whole path of each Python file that they name."""
    if isinstance(value, list | tuple):
        return [_anchor_plugins(item, folder) for item in value]
    if isinstance(value, Mapping) and "name" in value:
        return {**value, "name": _anchor_plugins(value["name"], folder)}
    if not isinstance(value, str):
        return value
    file, _ = split_file(value)
    if file is None:
        return value
    return _anchor("plugins", file, folder) + value.strip().removeprefix(file)


def _is_inside(data: str, table: str) -> bool:
    """Whether `table` names a file in the data's folder or zip, which comes before a file of that name elsewhere."""
    location = Path(_SOURCE_SUFFIX.sub("", data))
    if table.startswith(("./", "../")) or Path(table).is_absolute():
        return False
    try:
        if location.is_dir():
            return (location / table).is_file()
        with zipfile.ZipFile(location) as archive:
            return any(f"/{name}".endswith(f"/{table}") for name in archive.namelist())
    except (OSError, ValueError, zipfile.BadZipFile):
        return False


def _pretrained_folder(source: str, folder: Path) -> Path | None:
    """The whole path of the folder of a transformers model, if `source` names one from `folder`."""
    if source in (*bundled.MODELS, "auto", "none", LEARN):
        return None
    path = folder / os.path.expanduser(source.removeprefix(HUGGING_FACE))  # noqa: PTH111
    return path.absolute() if os.path.isfile(path / "config.json") else None  # noqa: PTH113


def _anchor(key: str, source: Any, folder: Path) -> Any:
    if isinstance(source, list | tuple) and key in MODEL_KEYS:
        return [_anchor(key, item, folder) for item in source]
    if not isinstance(source, str) or not source:
        return source
    architecture, weights = split_weights(source)
    if key in MODEL_KEYS and weights:
        return f"{_anchor(key, architecture, folder)}{WITH_WEIGHTS}{_anchor('weights', weights, folder)}"
    if key in MODEL_KEYS and (pretrained := _pretrained_folder(source, folder)):
        return f"{HUGGING_FACE}{pretrained}"
    name = _SOURCE_SUFFIX.sub("", source)
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)
    # The checks are os.path's, because pathlib's raise for an over-long name.
    may_be_folder = key in (*DATA_KEYS, *_FOLDER_KEYS) and source not in bundled.DATA
    is_folder = may_be_folder and os.path.isdir(path)  # noqa: PTH112
    is_model_name = key in MODEL_KEYS and "." not in name
    is_file = not is_model_name and os.path.isfile(path)  # noqa: PTH113
    if is_folder or is_file:
        return f"{path.absolute()}{source.removeprefix(name)}"
    return source
