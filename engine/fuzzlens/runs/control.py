"""A run's state, and starting, pausing, stopping and resuming it.

A worker holds the run's file lock for as long as it lives (see `locks`). So a run that is stored as active while
nobody holds its lock was interrupted. A request to pause or stop is an empty file in the run's folder, which the
worker looks for between steps.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fuzzlens.errors import RunError, describe
from fuzzlens.records import RunState
from fuzzlens.runs import database, locks
from fuzzlens.runs.launching import launch
from fuzzlens.runs.store import Store

_LAUNCH_SECONDS = 20  # how long a new process may take to claim its run
_LEAVE_SECONDS = 30  # how long a worker may take to leave after its last commit
_STATUS_POLL_SECONDS = 0.05
_SLOT_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Status:
    """A run's state.

    `reason` says what an active run is doing, or why another has ended. `share` is how far set-up has come, from 0
    to 1.
    """

    state: RunState
    reason: str = ""
    share: float | None = None


class Withdrawn(Exception):
    """A pause or stop came before the first step."""

    def __init__(self, state: RunState) -> None:
        self.state = state


def status(store: Store) -> Status:
    stored = _stored_status(store)
    if not stored.state.active:
        return _with_late_stop(store, stored)
    try:
        with locks.no_worker(store) as is_idle:
            return _idle_status(store) if is_idle else stored
    except OSError:  # where no lock can be opened, as on a read-only disk, no worker has one
        return _idle_status(store)


def _stored_status(store: Store) -> Status:
    stored = store.meta("status")
    return Status(RunState(stored["state"]), stored["reason"], stored.get("share"))


def _idle_status(store: Store) -> Status:
    """The status of a run that has no worker. It is read afresh, as a worker may have just ended properly."""
    current = _stored_status(store)
    launched = store.meta("status").get("launched", 0)
    is_launching = time.time() < launched + _LAUNCH_SECONDS
    if current.state.active and not is_launching:
        current = Status(RunState.INTERRUPTED)
    return _with_late_stop(store, current)


def _with_late_stop(store: Store, current: Status) -> Status:
    """A stop also counts if the worker never saw it, because it was already pausing, or failed, or was killed."""
    if current.state.resumable and requested(store) == RunState.STOPPED:
        return Status(RunState.STOPPED)
    return current


def _request_file(store: Store, state: RunState) -> Path:
    return store.folder / f"{state}.request"


def _request(store: Store, state: RunState) -> None:
    with _writing(store):
        _request_file(store, state).touch()


@contextmanager
def _writing(store: Store) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot change run {store.id}: {error.strerror}. Check that {store.folder} can be written to and that "
            "its disk has room."
        ) from None


def requested(store: Store) -> RunState | None:
    """The state that the worker has been asked to leave the run in, if any. A stop outranks a pause."""
    for state in (RunState.STOPPED, RunState.PAUSED):
        if _request_file(store, state).exists():
            return state
    return None


def raise_if_withdrawn(store: Store) -> None:
    if state := requested(store):
        raise Withdrawn(state)


def pause(store: Store) -> None:
    """Ask the worker to commit and leave. Returns at once."""
    state = status(store).state
    if state.active:
        _request(store, RunState.PAUSED)
    elif state != RunState.PAUSED:
        raise RunError(f"Run {store.id} is {state}, so there is nothing to pause.")


def stop(store: Store) -> None:
    """End a run for good, keeping its findings or its generator so far. It does not wait for a step to end."""
    if status(store).state == RunState.FINISHED:
        raise RunError(f"Run {store.id} is already finished, so there is nothing to stop.")
    _request(store, RunState.STOPPED)
    _wait_for_worker_to_leave(store)
    with _writing(store), locks.no_worker(store) as is_idle:
        if is_idle:
            _finish_stopping(store)


def _finish_stopping(store: Store) -> None:
    """Do what a stop leaves to do when no last commit did it, as for a run that was paused."""
    state = _stored_status(store).state
    if state == RunState.FINISHED:
        return
    store.wind_up()
    if state != RunState.STOPPED:
        store.mark(RunState.STOPPED)


def wait_until_idle(store: Store, seconds: float) -> Status:
    """The run's status as soon as it is not active, or else after `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        current = status(store)
        if not current.state.active or time.monotonic() >= deadline:
            return current
        time.sleep(_STATUS_POLL_SECONDS)


def require_resumable(store: Store, *, has_objects: bool = False) -> None:
    """Raise unless this process can carry on with the run. `has_objects` is for a caller of the Python API."""
    _require_resumable_state(store, status(store).state)
    require_unspoilt(store)
    store.require_components()
    if store.in_memory and not has_objects:
        raise RunError(
            f"Run {store.id} tests objects that live in a Python program. Resume it there, with "
            f"fuzzlens.{store.python_opener}({store.id!r}).resume(model, images, labels)."
        )


def _require_resumable_state(store: Store, state: RunState) -> None:
    if state.active:
        raise RunError(f"Run {store.id} is already {state}. Watch it in the dashboard, or pause it first.")
    if not state.resumable:
        raise RunError(f"Run {store.id} is {state}, and cannot go on. Start a new run instead.")


def require_unspoilt(store: Store) -> None:
    if what := store.meta("spoilt"):
        raise RunError(
            f"The {what} changed while run {store.id} was at work, so its results are not about one thing. "
            "Start a new run."
        )


def changed(store: Store, what: str) -> RunError:
    return RunError(f"The {what} has changed since run {store.id} began. Put it back, or start a new run.")


def requeue(store: Store, *, step: int | None = None) -> None:
    """Make a resumable run ready for a worker. Of two callers at once, one is refused.

    `step` is where the caller's own job stands, which is stale if someone else has worked on the run since.
    """
    with _writing(store):
        _wait_for_worker_to_leave(store)
    with _writing(store), locks.no_worker(store) as is_idle:
        state = _idle_status(store).state if is_idle else RunState.RUNNING
        _require_resumable_state(store, state)
        if step is not None and step != store.last_step():
            raise RunError(f"Run {store.id} was resumed elsewhere in the meantime. Resume it again.")
        _request_file(store, RunState.PAUSED).unlink(missing_ok=True)
        store.mark(RunState.QUEUED, "Starting", launched=time.time())


def reopen(store: Store, **meta: object) -> None:
    """Make a finished or stopped run ready for a worker again, and store `meta` that tells it what is left to do."""
    with _writing(store), locks.no_worker(store) as is_idle:
        state = _idle_status(store).state if is_idle else RunState.RUNNING
        if state not in (RunState.FINISHED, RunState.STOPPED):
            raise RunError(f"Run {store.id} is {state}. Let it finish, or stop it, first.")
        store.set_meta(**meta)
        store.mark(RunState.QUEUED, "Starting", launched=time.time())
        for request in (RunState.STOPPED, RunState.PAUSED):
            _request_file(store, request).unlink(missing_ok=True)


def _wait_for_worker_to_leave(store: Store) -> None:
    """A worker holds its lock a little longer than its last commit, while it closes its job."""
    deadline = time.monotonic() + _LEAVE_SECONDS
    while _stored_status(store).state.resumable and locks.has_worker(store) and time.monotonic() < deadline:
        time.sleep(_STATUS_POLL_SECONDS)


def resume_in_background(store: Store) -> None:
    require_resumable(store)
    requeue(store)
    launch(store)


@contextmanager
def claim(store: Store) -> Iterator[None]:
    """Like `hold`, except that a pause or stop before the first step ends the block quietly."""
    with suppress(Withdrawn), hold(store):
        yield


@contextmanager
def hold(store: Store) -> Iterator[None]:
    """Become the worker of a queued run. If the block raises, the run is marked as paused, stopped or failed."""
    with locks.become_worker(store) as is_claimed:
        if not is_claimed or _stored_status(store).state != RunState.QUEUED:
            raise RunError(f"Run {store.id} is no longer waiting for a worker. `fuzzlens runs` shows its state.")
        try:
            database.reserve_space(store.folder)
            with database.kept_open(store.folder):
                store.mark(RunState.QUEUED, "Starting")  # without `launched`, so that a kill from now on shows at once
                yield
        except Withdrawn as withdrawn:
            store.mark(withdrawn.state)
            raise
        except KeyboardInterrupt:
            store.mark_if_active(RunState.PAUSED)
            raise
        except BaseException as error:
            with suppress(RunError):  # if even this cannot be stored, the run reads as interrupted
                store.mark(RunState.FAILED, describe(error))
            raise
        finally:
            database.release_space(store.folder)
            if requested(store) == RunState.STOPPED:
                with suppress(RunError, OSError):  # a second stop tries again
                    _finish_stopping(store)


@contextmanager
def slot(store: Store) -> Iterator[None]:
    """Wait, as `queued`, for one of the `FUZZLENS_SLOTS` places to work in, and hold it inside the block."""
    slots = locks.slot_locks()
    has_said_so = False
    while True:
        raise_if_withdrawn(store)
        for lock in slots:
            with locks.attempt(lock) as is_free:
                if is_free:
                    yield
                    return
        if not has_said_so:
            store.mark(RunState.QUEUED, "Waiting for another run to end")
            has_said_so = True
        time.sleep(_SLOT_POLL_SECONDS)
