"""Where the bundled files and the user's runs live."""

import os
from pathlib import Path

import platformdirs

from fuzzlens.errors import SettingsError

_PACKAGE = Path(__file__).resolve().parent

# A wheel carries the dashboard and the assets inside the package; a checkout keeps them at its top.
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parents[1]
ASSETS = APP_ROOT / "assets"


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def home() -> Path:
    """The folder for runs, the library and caches: `FUZZLENS_HOME`, or the platform's user data folder."""
    chosen = os.environ.get("FUZZLENS_HOME")
    folder = Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("fuzzlens", False)
    return folder / "classroom" if in_classroom() else folder  # visitors never see the owner's runs


def in_classroom() -> bool:
    """Whether this process works for visitors. It is in the environment so that workers inherit it."""
    return os.environ.get("FUZZLENS_CLASSROOM", "0") not in ("", "0")


def require_owner(what: str) -> None:
    """Called wherever code would be run, a path read or a download begun."""
    if in_classroom():
        raise SettingsError(f"Classroom mode does not open {what}. Choose bundled material, or upload images.")
