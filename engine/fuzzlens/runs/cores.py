"""Sharing the processor with other programs.

Between two operations, PyTorch's threads spin and do not sleep. On an idle machine that is the fastest way, by a third.
Beside one busy program it is four times slower than one thread, since a spinning thread keeps the core from the one
that it waits for. Fewer threads would change a run's sums, so the number stays, and only the spinning is switched off.

The OpenMP of Linux reads its settings once, before a Python caller can be asked. But it also stops spinning whenever a
process has more OpenMP threads than cores (see `GOMP_SPINCOUNT` in its manual), and sleeping threads count.
"""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

import psutil

from fuzzlens.machine import usable_cores
from fuzzlens.runs.watchers import watched_by

_LOOK_SECONDS = 0.05  # a page that ticks works in bursts of about 0.2 s
_TOLERATED_CORES = 0.4  # of other programs' work, beyond the cores that PyTorch leaves free
_PARALLEL_SIZE = 2**17  # values that PyTorch shares out among its threads


def keep_to_quota() -> None:
    """PyTorch takes a thread for each of the host's cores. In a container with fewer, they would hold each other up."""
    import torch

    if torch.get_num_threads() > usable_cores():
        torch.set_num_threads(usable_cores())


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Inside the block, PyTorch's threads do not spin while other programs want their cores. It acts on Linux only."""
    with watched_by(_watch) if sys.platform == "linux" else nullcontext():
        yield


class Load:
    """Measures how many of this process's cores other programs keep busy."""

    def __init__(self) -> None:
        self.cores = psutil.Process().cpu_affinity()
        self._last = self._clocks()

    def _clocks(self) -> tuple[float, float]:
        """The time, and the seconds that the cores have spent idle or on this process."""
        own_cores = [times for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in self.cores]
        idle = sum(times.idle + times.iowait for times in own_cores)
        return time.monotonic(), idle + time.process_time()

    def of_others(self) -> float:
        """The mean number since the last call."""
        then, accounted_then = self._last
        now, accounted_now = self._last = self._clocks()
        return len(self.cores) - (accounted_now - accounted_then) / (now - then)


def _watch(is_over: threading.Event) -> None:
    load = Load()
    is_giving_way = False
    with ExitStack() as giving_way:
        while not is_over.wait(_LOOK_SECONDS):
            threads = _torch_threads()
            free_cores = len(load.cores) - threads
            is_crowded = load.of_others() > free_cores + _TOLERATED_CORES and threads > 1
            if not is_crowded:
                giving_way.close()
            elif not is_giving_way:
                giving_way.enter_context(without_spinning(threads, len(load.cores)))
            is_giving_way = is_crowded


def _torch_threads() -> int:
    """PyTorch's number of threads, or 1 until something else has imported it."""
    count = getattr(sys.modules.get("torch"), "get_num_threads", None)
    return count() if count else 1


@contextmanager
def without_spinning(threads: int, cores: int) -> Iterator[None]:
    """Keep enough idle teams of `threads` OpenMP threads that, with the working one, they outnumber the cores."""
    import torch

    is_over = threading.Event()

    def keep_a_team() -> None:
        torch.ones(_PARALLEL_SIZE)  # a thread's first parallel operation gives it a team, which ends with it
        is_over.wait()

    idle_teams = math.ceil(cores / (threads - 1)) - 1
    keepers = [threading.Thread(target=keep_a_team, name="idle team", daemon=True) for _ in range(idle_teams)]
    for keeper in keepers:
        keeper.start()
    try:
        yield
    finally:
        is_over.set()
        for keeper in keepers:
            keeper.join()
