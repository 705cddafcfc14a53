"""Driving any kind of run against its store: commit often, and obey pause and stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from fuzzlens.errors import DataChangedError
from fuzzlens.records import RunState
from fuzzlens.runs import control, pins
from fuzzlens.runs.job import Job
from fuzzlens.runs.store import Store


class _CommitSchedule:
    """Says when the next commit is due. The first results are the most eagerly awaited, so the intervals grow."""

    _FIRST_INTERVAL_SHARES = (0, 1 / 8)  # of the usual one: the first step is stored as soon as it is done
    _WORK_PER_COMMIT = 50  # seconds of work for each second spent saving
    _EARLY_WORK_PER_COMMIT = 15  # in the first seconds, while someone is likely to be watching
    _EARLY_SECONDS = 30
    _MAX_STRETCH = 10  # how many times longer than usual an interval may be

    def __init__(self, usual_seconds: float) -> None:
        self._usual_seconds = usual_seconds
        self._first_shares = iter(self._FIRST_INTERVAL_SHARES)
        self._due = 0.0
        self._early_until = time.monotonic() + self._EARLY_SECONDS

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Time a commit. A slow one puts the next off, so that saving stays a small share of the time."""
        start = time.monotonic()
        yield
        end = time.monotonic()
        interval = self._usual_seconds * next(self._first_shares, 1)
        work_per_commit = self._EARLY_WORK_PER_COMMIT if end < self._early_until else self._WORK_PER_COMMIT
        wanted = max(interval, work_per_commit * (end - start))
        self._due = end + min(wanted, self._MAX_STRETCH * interval)


def drive(store: Store, job: Job, watch: Callable[[], None] | None = None) -> None:
    """Step until the job is done or a pause or stop is asked for. The caller has claimed the run.

    `watch` is called after each commit. Ctrl-C ends the step, commits, pauses the run, and only then raises
    `KeyboardInterrupt`.
    """

    def commit(state: RunState, reason: str = "") -> None:
        commit_checked(store, job, state, reason)
        if watch:
            watch()

    schedule = _CommitSchedule(job.commit_seconds)
    with _deferred_signals() as interrupted, closing(job):
        while True:
            requested = RunState.PAUSED if interrupted.is_set() else control.requested(store)
            if requested:
                commit(requested)
                break
            if schedule.is_due:
                with schedule.committing():
                    commit(RunState.RUNNING)
            reason_to_finish = job.step()
            if reason_to_finish:
                commit(RunState.FINISHED, reason_to_finish)
                return
    if interrupted.is_set():
        raise KeyboardInterrupt


def commit_checked(store: Store, job: Job, state: RunState, reason: str = "") -> None:
    """Commit. A job that leaves off must show that its models answer, and its data reads, as when the run began."""
    if state == RunState.FINISHED:
        pins.require_steady(store, job.basis())
    job.commit(store, state, reason)
    if state in (RunState.PAUSED, RunState.STOPPED):  # afterwards, so that a slow or broken model cannot hold it up
        with suppress(DataChangedError):  # no changed image has been used
            pins.require_steady(store, job.basis())


@contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    """An event that the first SIGINT or SIGTERM sets. A second signal raises, in case the model hangs."""
    interrupted = threading.Event()

    def on_signal(number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other thread may set a handler
        for number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[number] = signal.signal(number, on_signal)
    try:
        yield interrupted
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
