"""How a run shares the processor: `python -m benchmarks.sharing`. Each figure is a ratio of inputs a second."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from unittest import mock

from benchmarks import ratio, scratch_home
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import create_run, list_runs
from fuzzlens.settings.run import as_flags

SECONDS = 5
ROUNDS = 3
VALUES = {"model": "lenet5", "data": "mnist:test", "seeds": 2000, "referee": "none"}
SETTINGS = CampaignSettings.build({**VALUES, "budget": {"seconds": SECONDS}})
# A Python caller has usually imported torch already, so FuzzLens cannot set OpenMP's variables for it.
_PROGRAM = (
    "import torch, fuzzlens; "
    f"fuzzlens.fuzz('lenet5', 'mnist:test', seeds={VALUES['seeds']}, referee='none', seconds={SECONDS})"
)


def _call(arguments: list[str], runs: int) -> None:
    command = [sys.executable, *arguments]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(runs)]
    for process in processes:
        if process.wait() != 0:
            raise RuntimeError(f"{command} failed.")


def from_command_line(runs: int) -> None:
    _call(["-m", "fuzzlens", "run", *as_flags(SETTINGS.flag_values())], runs)


def from_python(runs: int) -> None:
    _call(["-c", _PROGRAM], runs)


def from_dashboard(runs: int) -> None:
    """In workers, launched as a page launches them."""
    stores = [create_run(SETTINGS) for _ in range(runs)]
    for store in stores:
        control.launch(store)
    for store in stores:
        if control.wait_until_idle(store, 600).state != RunState.FINISHED:
            raise RuntimeError(f"Run {store.id} did not finish.")


def speed(start: Callable[[int], None], runs: int = 1) -> float:
    """The inputs a second of this many runs, which work at once, added up."""
    start(runs)
    progresses = [store.progress() for store in list_runs(CampaignStore)[:runs]]
    return sum(progress.inputs / progress.seconds for progress in progresses)


def speed_on_one_thread(start: Callable[[int], None]) -> float:
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        return speed(start)


@contextmanager
def busy_process() -> Iterator[None]:
    process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        yield
    finally:
        process.kill()
        process.wait()


if __name__ == "__main__":
    ways = {"the command line": from_command_line, "Python": from_python, "the dashboard": from_dashboard}
    with scratch_home():
        from_command_line(1)  # which stores the profile
        with busy_process():
            for name, way in ways.items():
                title = f"Beside a busy process, from {name}, against one thread"
                ratio(title, partial(speed, way), partial(speed_on_one_thread, way), ROUNDS, unit="inputs a second")
        for name in ("the command line", "the dashboard"):
            title = f"Two runs at once, from {name}, against one alone"
            ratio(title, partial(speed, ways[name], 2), partial(speed, ways[name]), ROUNDS, unit="inputs a second")
