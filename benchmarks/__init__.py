"""What measures the figures in the docs, and the recipes behind the bundled files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[1]


@contextmanager
def scratch_home() -> Iterator[Path]:
    """Keeps a benchmark's runs out of the user's own."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, FUZZLENS_HOME=folder):
        yield Path(folder)
