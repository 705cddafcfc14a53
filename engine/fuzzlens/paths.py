"""Where the bundled files and the user's runs live."""

import os
from pathlib import Path

import platformdirs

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
    """The folder for runs and caches: `FUZZLENS_HOME`, or the platform's user data folder."""
    chosen = os.environ.get("FUZZLENS_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("fuzzlens", False)
