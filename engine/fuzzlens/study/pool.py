"""Where a study's cells run by default: worker processes on this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Protocol

from fuzzlens.records import CellResult
from fuzzlens.settings import CampaignSettings
from fuzzlens.study.cell import run_cell

_MOST_BY_DEFAULT = 8  # each holds its own torch and data, about 0.7 GB


class Pool(Protocol):
    def submit(self, number: int, settings: CampaignSettings, expected: Mapping[str, str]) -> Future[CellResult]: ...

    def waiting_reason(self) -> str:
        """Why no cell can run at present, if that is so."""

    def close(self) -> None:
        """Abandon whatever is unfinished."""


def default_workers(device: str) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_BY_DEFAULT) if device == "cpu" else 1


class LocalPool:
    """Its workers leave when a pipe from this process closes, so none outlives it, however it ends."""

    def __init__(self, workers: int) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would inherit CUDA and OpenMP in use
        self._far_end, self._lifeline = context.Pipe(duplex=False)
        with _safe_path():
            self._executor = ProcessPoolExecutor(workers, context, _start_worker, (self._far_end,))

    def submit(self, number: int, settings: CampaignSettings, expected: Mapping[str, str]) -> Future[CellResult]:
        with _safe_path():
            return self._executor.submit(run_cell, number, settings, expected, None)

    def waiting_reason(self) -> str:
        return ""

    def close(self) -> None:
        self._lifeline.close()
        self._executor.shutdown(cancel_futures=True)
        self._far_end.close()


@contextmanager
def _safe_path() -> Iterator[None]:
    """Keeps a process that starts meanwhile from importing a user's own random.py in the working folder."""
    unset = "PYTHONSAFEPATH" not in os.environ
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    try:
        yield
    finally:
        if unset:
            del os.environ["PYTHONSAFEPATH"]


def _start_worker(lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the study's to handle
    os.dup2(2, 1)  # what a model prints must stay out of `--json`
    threading.Thread(target=_leave_with, args=(lifeline,), daemon=True).start()


def _leave_with(lifeline: Connection) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(0)
