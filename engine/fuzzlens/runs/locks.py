"""The file locks that say whether a run has a worker, and how many workers may work at once.

The system frees a lock when its process dies, however it dies.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from fuzzlens.errors import RunError, SettingsError
from fuzzlens.paths import home
from fuzzlens.runs.store import Store

_TURN_SECONDS = 60
_POLL_SECONDS = 0.01
_MAX_SLOTS = 256


@contextmanager
def attempt(lock: FileLock, seconds: float = 0) -> Iterator[bool]:
    """Whether the lock came free within `seconds`. If so, it is held inside the block."""
    try:
        lock.acquire(timeout=seconds, poll_interval=_POLL_SECONDS)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()


@contextmanager
def no_worker(store: Store) -> Iterator[bool]:
    """Whether the run has no worker. If so, none can arrive inside the block."""
    with _turn(store), attempt(_worker_lock(store)) as is_free:
        yield is_free


def has_worker(store: Store) -> bool:
    with no_worker(store) as is_idle:
        return not is_idle


@contextmanager
def become_worker(store: Store) -> Iterator[bool]:
    """Whether the run had no worker. If so, the caller is its worker inside the block."""
    with ExitStack() as held:
        with _turn(store):
            is_free = held.enter_context(attempt(_worker_lock(store)))
        yield is_free


def _worker_lock(store: Store) -> FileLock:
    return FileLock(store.folder / "worker.lock")


@contextmanager
def _turn(store: Store) -> Iterator[None]:
    """Wait for this caller's turn to try the worker's lock.

    Testing a lock means holding it for a moment. Without turns, two callers could take each other for a worker.
    """
    with attempt(FileLock(store.folder / "turn.lock"), _TURN_SECONDS) as is_our_turn:
        if not is_our_turn:
            raise RunError(f"Another process is holding run {store.id}. If it is suspended, continue it or end it.")
        yield


def slot_locks() -> list[FileLock]:
    """A lock for each of the `FUZZLENS_SLOTS` places to work in. Hosts that share a home have their own places."""
    text = os.environ.get("FUZZLENS_SLOTS", "2")
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_SLOTS:
        raise SettingsError(f"Cannot use FUZZLENS_SLOTS = {text!r}. Set it to a whole number from 1 to {_MAX_SLOTS}.")
    folder = home() / "slots" / socket.gethostname()
    return [FileLock(folder / f"{number}.lock") for number in range(int(text))]
