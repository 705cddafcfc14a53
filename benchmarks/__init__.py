"""What measures the figures in the docs, and the recipes behind the bundled files."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import fuzzlens.features  # noqa: F401 (it defines the kinds of run that benchmarks create)

ROOT = Path(__file__).resolve().parents[1]


@contextmanager
def scratch_home() -> Iterator[Path]:
    """A temporary FUZZLENS_HOME, which keeps a benchmark's runs out of the user's own."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, FUZZLENS_HOME=folder):
        yield Path(folder)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ratio(
    title: str, ours: Callable[[], float], theirs: Callable[[], float], rounds: int = 5, unit: str = "s"
) -> float:
    """Print and return the median of `ours() / theirs()`. They take turns, so a busy spell slows both."""
    our_figures = []
    ratios = []
    for _ in range(rounds):
        figure = ours()
        our_figures.append(figure)
        ratios.append(figure / theirs())
    median = statistics.median(ratios)
    spread = f"{min(ratios):.2f}–{max(ratios):.2f}"
    print(f"{title}: {median:.2f}× ({spread}), {statistics.median(our_figures):.5g} {unit}", flush=True)
    return median
