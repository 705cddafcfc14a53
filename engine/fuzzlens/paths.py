"""Where the bundled files and the user's runs live."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent

# A wheel carries the dashboard and the assets inside the package; a checkout keeps them at its top.
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parents[1]
ASSETS = APP_ROOT / "assets"


def home() -> Path:
    """The folder for runs and caches: `FUZZLENS_HOME`, or the platform's user data folder."""
    chosen = os.environ.get("FUZZLENS_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("fuzzlens", False)
