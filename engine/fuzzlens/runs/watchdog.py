"""What a worker does about a model that hangs: say so, and still obey Pause and Stop."""

import os
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from fuzzlens.errors import RunError
from fuzzlens.records import RunState
from fuzzlens.runs import control, database
from fuzzlens.runs.store import Store

GRACE_SECONDS = 10  # how long a step may go on after a pause or stop is asked for
SILENCE_SECONDS = 60  # how long the worker may make no progress before the status says so
_POLL_SECONDS = 0.25


class Watchdog:
    """A thread that watches a worker. It may end the whole process, which must therefore do nothing but this run.

    The last commit stands, so nothing that was shown is lost.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last_beat = time.monotonic()

    def beat(self) -> None:
        """Note that the worker has made progress."""
        self._last_beat = time.monotonic()

    def watch(self, is_over: threading.Event) -> None:
        self.beat()
        last_without_request = time.monotonic()
        last_warning = 0.0
        while not is_over.wait(_POLL_SECONDS):
            now = time.monotonic()
            requested = self._requested()
            if requested is None:
                last_without_request = now
            elif now - last_without_request > GRACE_SECONDS:
                self._end_process(requested)
            is_silent = now - self._last_beat > SILENCE_SECONDS
            has_warned = last_warning > self._last_beat
            if is_silent and not has_warned:
                warning = "Nothing has moved for a minute. If the model hangs, Pause or Stop ends it"
                self._mark(RunState.RUNNING, warning)
                last_warning = now

    def _requested(self) -> RunState | None:
        """The pause or stop that was asked for. Deleting the run counts as a stop."""
        if not (self._store.folder / database.FILE).exists():
            return RunState.STOPPED
        return control.requested(self._store)

    def _end_process(self, state: RunState) -> NoReturn:
        self._mark(state, "A step did not end, so the worker was made to leave.")
        if state == RunState.STOPPED:
            with suppress(RunError, OSError):
                self._store.wind_up()
        print(f"Run {self._store.id} is {state}. A step did not end; the model may hang.", file=sys.stderr)
        os._exit(1)

    def _mark(self, state: RunState, reason: str) -> None:
        with suppress(RunError):  # the run may have been deleted
            self._store.mark_if_active(state, reason)
