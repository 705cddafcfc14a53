"""What a worker does about a model that hangs: say so, and still obey Pause and Stop."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fuzzlens.errors import RunError
from fuzzlens.records import RunState
from fuzzlens.runs import control, database
from fuzzlens.runs.store import Store

GRACE_SECONDS = 10  # for a step to end, once a pause or stop is asked for
SILENCE_SECONDS = 60
_LOOK_SECONDS = 0.25


class Watchdog:
    """Ends the whole process, so it is only for a process that does nothing but this run. The last commit stands."""

    def __init__(self, store: Store) -> None:
        self._store, self._done, self._heard = store, threading.Event(), time.monotonic()

    def beat(self) -> None:
        self._heard = time.monotonic()

    @contextmanager
    def watching(self) -> Iterator[None]:
        thread = threading.Thread(target=self._watch, daemon=True)
        self.beat()
        thread.start()
        try:
            yield
        finally:
            self._done.set()
            thread.join()

    def _watch(self) -> None:
        unasked, warned = time.monotonic(), 0.0
        while not self._done.wait(_LOOK_SECONDS):
            now, deleted = time.monotonic(), not (self._store.folder / database.FILE).exists()
            asked = RunState.STOPPED if deleted else control.requested(self._store)
            unasked = unasked if asked else now
            if asked and now > unasked + GRACE_SECONDS:
                self._mark(asked, "A step did not end, so the worker was made to leave.")
                print(f"Run {self._store.id} is {asked}. A step did not end; the model may hang.", file=sys.stderr)
                os._exit(1)
            if now > self._heard + SILENCE_SECONDS and warned < self._heard:
                self._mark(
                    RunState.RUNNING, "Nothing has moved for a minute. If the model hangs, Pause or Stop ends it"
                )
                warned = now

    def _mark(self, state: RunState, reason: str) -> None:
        with suppress(RunError):
            if RunState(self._store.meta("status")["state"]).active:
                self._store.mark(state, reason)
