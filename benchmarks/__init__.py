"""What measures the figures in the docs, and the recipes behind the bundled files."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[1]


@contextmanager
def scratch_home() -> Iterator[Path]:
    """Keeps a benchmark's runs out of the user's own."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, FUZZLENS_HOME=folder):
        yield Path(folder)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ratio(title: str, ours: Callable[[], float], theirs: Callable[[], float], rounds: int = 5) -> float:
    """Print and return the median of `ours() / theirs()`. They take turns, so a busy spell slows both."""
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    ratios, took = [a / b for a, b in pairs], statistics.median(a for a, _ in pairs)
    print(f"{title}: {statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f}), {took:.3g} s", flush=True)
    return statistics.median(ratios)
