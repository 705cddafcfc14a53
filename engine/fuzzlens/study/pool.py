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

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.machine import usable_cores
from fuzzlens.study.cell import run_packed_cell
from fuzzlens.study.payload import pack_settings
from fuzzlens.study.store import CellResult

_MAX_DEFAULT_WORKERS = 8  # each holds its own torch and data, about 0.7 GB
_STDOUT = 1
_STDERR = 2


class Pool(Protocol):
    """Workers that run a study's cells."""

    def submit(self, number: int, settings: CampaignSettings, expected: Mapping[str, str]) -> Future[CellResult]:
        """Queue a cell. The arguments are those of `run_cell`."""

    def waiting_reason(self) -> str:
        """A sentence on why no cell can run at present, or an empty string if cells can."""

    def close(self) -> None:
        """Abandon whatever is unfinished."""


def default_workers(device: str) -> int:
    """The number of local workers: one for each core that this process may use, or one in all on a GPU."""
    if device != "cpu":
        return 1
    return min(usable_cores(), _MAX_DEFAULT_WORKERS)


class LocalPool:
    """Worker processes on this machine.

    Each worker watches a pipe whose other end only this process holds, and exits when it closes. The system closes it
    however this process ends, so no worker outlives the study.
    """

    def __init__(self, workers: int) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would inherit CUDA and OpenMP in use
        self._workers_end, self._own_end = context.Pipe(duplex=False)
        with _safe_path():
            self._executor = ProcessPoolExecutor(
                workers, mp_context=context, initializer=_prepare_worker, initargs=(self._workers_end,)
            )

    def submit(self, number: int, settings: CampaignSettings, expected: Mapping[str, str]) -> Future[CellResult]:
        with _safe_path():  # the executor starts its workers as work arrives
            return self._executor.submit(
                run_packed_cell, number, pack_settings(settings), expected, None, settings.model
            )

    def waiting_reason(self) -> str:
        return ""

    def close(self) -> None:
        self._own_end.close()
        self._executor.shutdown(cancel_futures=True)
        self._workers_end.close()


@contextmanager
def _safe_path() -> Iterator[None]:
    """Keep a process that starts in this block from importing a user's own random.py in the working folder."""
    was_set = "PYTHONSAFEPATH" in os.environ
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ["PYTHONSAFEPATH"]


def _prepare_worker(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the study's to handle
    os.dup2(_STDERR, _STDOUT)  # what a model prints must stay out of `--json`
    threading.Thread(target=_exit_when_closed, args=(pipe,), daemon=True).start()


def _exit_when_closed(pipe: Connection) -> None:
    with suppress(EOFError, OSError):
        pipe.recv_bytes()  # nothing is ever sent
    os._exit(0)
