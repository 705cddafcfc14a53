"""Whole commands on tiny input, over those of another version: `python -m benchmarks.commands CHECKOUT`."""

import compileall
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks import ROOT, ratio, scratch_home, seconds

RUNS = 300
TINY_RUN = ("run", "mnist-deephunter", "--seeds", "20", "--inputs", "100")


def run_command(checkout: Path, home: Path, words: tuple[str, ...]) -> bytes:
    """What a command of this checkout prints. Any file that it writes goes beside `home`."""
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve() / "engine"), "FUZZLENS_HOME": str(home)}
    line = [sys.executable, "-m", "fuzzlens", *words]
    return subprocess.run(line, cwd=home.parent, env=environment, capture_output=True, check=True).stdout


def command(checkout: Path, home: Path, words: tuple[str, ...]) -> float:
    return seconds(partial(run_command, checkout, home, words))


def prepared(checkout: Path, home: Path) -> partial[float]:
    """What times a command of this checkout, whose own home has `RUNS` runs."""
    compileall.compile_dir(checkout / "engine", quiet=1)
    command(checkout, home, TINY_RUN)
    (first,) = (home / "runs").iterdir()
    for number in range(1, RUNS):
        shutil.copytree(first, first.with_name(f"{first.name}{number}"))
    return partial(command, checkout, home)


if __name__ == "__main__":
    with scratch_home() as folder:
        ours = prepared(ROOT, folder / "ours")
        theirs = prepared(Path(sys.argv[1]), folder / "theirs")
        for words in (("--help",), ("runs",), ("check", "--model", "lenet5", "--data", "mnist:test"), TINY_RUN):
            ratio(" ".join(words), partial(ours, words), partial(theirs, words), rounds=5)
