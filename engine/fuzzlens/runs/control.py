"""Who is working on a run, and asking them to pause or stop.

A worker holds the run's file lock, its *claim*, for as long as it lives. The system frees the lock when the worker
dies, however it dies, so a run that says it is active but has no claim was interrupted. A request is an empty file
in the run's folder, which the worker looks for between steps.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from filelock import FileLock, Timeout

from fuzzlens.errors import RunError, SettingsError, describe
from fuzzlens.paths import home
from fuzzlens.records import RunState
from fuzzlens.runs import database
from fuzzlens.runs.store import Store

_LAUNCH_SECONDS = 20  # how long a new process may take to claim its run
_CLAIM_SECONDS = 3  # long enough to outlast another process's look at the lock
_REQUESTS = (RunState.STOPPED, RunState.PAUSED)


@dataclass(frozen=True)
class Status:
    """`reason` says what an active run is doing, or why another has ended. `share` is how far set-up has come."""

    state: RunState
    reason: str = ""
    share: float | None = None


class Withdrawn(Exception):
    """A pause or stop came before the first step."""

    def __init__(self, state: RunState) -> None:
        self.state = state


def status(store: Store) -> Status:
    stored = _to_status(store.meta("status"))
    if not stored.state.active:
        return stored
    with _attempt(_lock(store)) as free:
        return _unclaimed_status(store) if free else stored


def _unclaimed_status(store: Store) -> Status:
    """Read under the lock: the worker may have ended properly since an earlier look."""
    stored = store.meta("status")
    launching = time.time() < stored.get("launched", 0) + _LAUNCH_SECONDS
    return Status(RunState.INTERRUPTED) if RunState(stored["state"]).active and not launching else _to_status(stored)


def _to_status(stored: dict[str, Any]) -> Status:
    return Status(RunState(stored["state"]), stored["reason"], stored.get("share"))


def requested(store: Store) -> RunState | None:
    return next((state for state in _REQUESTS if (store.folder / f"{state}.request").exists()), None)


def raise_if_withdrawn(store: Store) -> None:
    if state := requested(store):
        raise Withdrawn(state)


def pause(store: Store) -> None:
    """Ask the worker to commit and leave. Returns at once."""
    state = status(store).state
    if state.active:
        (store.folder / f"{RunState.PAUSED}.request").touch()
    elif state != RunState.PAUSED:
        raise RunError(f"Run {store.id} is {state}, so there is nothing to pause.")


def stop(store: Store) -> None:
    """End a run for good, keeping its findings. Returns at once."""
    state = status(store).state
    if state == RunState.FINISHED:
        raise RunError(f"Run {store.id} is already finished, so there is nothing to stop.")
    (store.folder / f"{RunState.STOPPED}.request").touch()
    with _attempt(_lock(store), 0 if state.active else _CLAIM_SECONDS) as free:
        if free and store.meta("status")["state"] != RunState.FINISHED:
            store.mark(RunState.STOPPED)


def wait_until_idle(store: Store, seconds: float) -> Status:
    deadline = time.monotonic() + seconds
    while (now := status(store)).state.active and time.monotonic() < deadline:
        time.sleep(0.05)
    return now


def require_resumable(store: Store, *, has_objects: bool = False) -> None:
    _refuse_unless_resumable(store, status(store).state)
    if store.in_memory and not has_objects:
        raise RunError(
            f"Run {store.id} tests objects that live in a Python program. Resume it there, with "
            f"fuzzlens.open_run({store.id!r}).resume(model, images, labels)."
        )


def require_unchanged(store: Store, then: Mapping[str, str], now: Mapping[str, str]) -> None:
    """`then` and `now` are hashes of whatever the run rests on."""
    for name, digest in then.items():
        if now.get(name) != digest:
            raise changed(store, name)


def changed(store: Store, what: str) -> RunError:
    return RunError(f"The {what} has changed since run {store.id} began. Put it back, or start a new run.")


def requeue(store: Store, *, step: int | None = None) -> None:
    """Make a resumable run ready for a worker. Of two callers at once, one is refused.

    `step` is where the caller's own job stands, which is stale if someone else has worked on the run since.
    """
    with _attempt(_lock(store), _CLAIM_SECONDS) as free:
        _refuse_unless_resumable(store, _unclaimed_status(store).state if free else RunState.RUNNING)
        if step not in (None, store.last_step()):
            raise RunError(f"Run {store.id} was resumed elsewhere in the meantime. Resume it again.")
        for state in _REQUESTS:
            (store.folder / f"{state}.request").unlink(missing_ok=True)
        store.mark(RunState.QUEUED, "Starting", launched=time.time())


def _refuse_unless_resumable(store: Store, state: RunState) -> None:
    if state.active:
        raise RunError(f"Run {store.id} is already {state}. Watch it in the dashboard, or pause it first.")
    if not state.resumable:
        raise RunError(f"Run {store.id} is {state}, and cannot go on. Start a new run instead.")


def launch(store: Store) -> None:
    """Start a worker for a queued run. It outlives this process."""
    # -P keeps a user's own random.py or torch.py in the working folder from being imported.
    command = [sys.executable, "-P", "-m", "fuzzlens.worker", store.id]
    with (store.folder / "worker.log").open("ab") as log:
        worker = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            # Threads that spin while they wait would fight the dashboard and the browser for the same cores.
            env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # on Windows, away from the console's Ctrl-C
        )
    threading.Thread(target=worker.wait, daemon=True).start()  # or it would linger as a zombie


def resume_in_background(store: Store) -> None:
    require_resumable(store)
    requeue(store)
    launch(store)


@contextmanager
def claim(store: Store) -> Iterator[None]:
    """Hold a queued run, and record how the block ends unless it does so itself."""
    with _attempt(_lock(store), _CLAIM_SECONDS) as free:
        if not free or store.meta("status")["state"] != RunState.QUEUED:
            raise RunError(f"Run {store.id} is no longer waiting for a worker. `fuzzlens runs` shows its state.")
        try:
            database.reserve_space(store.folder)
            store.mark(RunState.QUEUED, "Starting")
            yield
        except Withdrawn as withdrawn:
            store.mark(withdrawn.state)
        except KeyboardInterrupt:
            if RunState(store.meta("status")["state"]).active:
                store.mark(RunState.PAUSED)
            raise
        except Exception as error:
            with suppress(RunError):  # then it reads as interrupted
                store.mark(RunState.FAILED, describe(error))
            raise
        finally:
            (store.folder / database.SPARE).unlink(missing_ok=True)


@contextmanager
def slot(store: Store) -> Iterator[None]:
    """Wait, as `queued`, for one of the `FUZZLENS_SLOTS` places to work in."""
    locks = [FileLock(home() / "slots" / f"{number}.lock") for number in range(_slot_count())]
    waiting = False
    while True:
        raise_if_withdrawn(store)
        for lock in locks:
            with _attempt(lock) as free:
                if free:
                    yield
                    return
        if not waiting:
            store.mark(RunState.QUEUED, "Waiting for another run to end")
            waiting = True
        time.sleep(0.2)


def _slot_count() -> int:
    text = os.environ.get("FUZZLENS_SLOTS", "2")
    if not text.isdecimal() or not 1 <= int(text) <= 256:
        raise SettingsError(f"Cannot use FUZZLENS_SLOTS = {text!r}. Set it to a whole number from 1 to 256.")
    return int(text)


def _lock(store: Store) -> FileLock:
    return FileLock(store.folder / "worker.lock")


@contextmanager
def _attempt(lock: FileLock, seconds: float = 0) -> Iterator[bool]:
    """Whether the lock was free. If so, it is held inside the block."""
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()
