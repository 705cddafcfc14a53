"""Driving any kind of run against its store: commit often, and obey pause and stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Protocol

from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.store import Store


class Job(Protocol):
    """Work in memory that advances in steps and can be saved between any two."""

    commit_seconds: float

    @property
    def steps_done(self) -> int: ...

    def step(self) -> str | None:
        """Do a little work, or, if all is done, say so in a sentence."""

    def commit(self, store: Any, state: RunState, reason: str) -> None: ...

    def close(self) -> None:
        """End whatever it has started outside this process."""


def drive(store: Store, job: Job, watch: Callable[[], None] | None = None) -> None:
    """Step until the job is done or a pause or stop is asked for. The caller holds the run's claim.

    Ctrl-C ends the step, commits, pauses the run, and only then raises `KeyboardInterrupt`.
    """

    def commit(state: RunState, reason: str = "") -> None:
        job.commit(store, state, reason)
        if watch:
            watch()

    with _deferred_signals() as interrupted, closing(job):
        due, interval = 0.0, job.commit_seconds / 8  # the first results are the most eagerly awaited
        while (asked := RunState.PAUSED if interrupted.is_set() else control.requested(store)) is None:
            if time.monotonic() >= due:
                start = time.monotonic()
                commit(RunState.RUNNING)
                end = time.monotonic()
                # A large state is saved less often, so that saving stays a small share of the time.
                due = end + min(max(interval, 10 * (end - start)), 10 * interval)
                interval = job.commit_seconds
            if reason := job.step():
                commit(RunState.FINISHED, reason)
                return
        commit(asked)
    if interrupted.is_set():
        raise KeyboardInterrupt


@contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    """Turns the first SIGINT or SIGTERM into an event. A second one raises, in case the model hangs."""
    interrupted = threading.Event()

    def note(number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if on_main_thread}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
