"""A worker's life: claim the run, wait for a slot, build the job and drive it."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

from fuzzlens.data.sources import load_data
from fuzzlens.errors import refusing_exit
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import RunState
from fuzzlens.runs import control, outputs, pins
from fuzzlens.runs.cores import keep_to_quota, sharing_cores
from fuzzlens.runs.driver import drive
from fuzzlens.runs.job import Job
from fuzzlens.runs.kinds import kind_for, kind_of
from fuzzlens.runs.memory import keep_freed_memory, returning_unused_memory
from fuzzlens.runs.store import Store
from fuzzlens.runs.watchdog import Watchdog
from fuzzlens.runs.watchers import watched_by
from fuzzlens.settings import bundled
from fuzzlens.settings.run import RunSettings

_STATUS_SECONDS = 0.3  # the least time between two writes of the set-up's progress


@returning_unused_memory()
def build(settings: RunSettings, on_progress: ProgressCallback, objects: InMemoryInputs | None = None) -> Job:
    """The job of a new run. It comes before the run is stored, so that impossible settings leave nothing behind."""
    settings.require_same_task()
    with _unpacking_bundled_data(settings):
        job_class = kind_for(settings).job_class()
    keep_to_quota()
    with sharing_cores(), refusing_exit():
        return job_class.build(settings, objects or InMemoryInputs(), on_progress)


def check(settings: RunSettings) -> None:
    """Raise what `build` would, as cheaply as that can be done."""
    settings.require_same_task()
    with refusing_exit():
        kind_for(settings).job_class().check(settings)


def rebuild(store: Store, on_progress: ProgressCallback, objects: InMemoryInputs | None = None) -> Job:
    """A stored run's job, as it stood at its last commit."""
    store.require_components()
    with _unpacking_bundled_data(store.settings):
        job_class = kind_of(store).job_class()
    keep_to_quota()
    with refusing_exit():
        return job_class.rebuild(store, objects or InMemoryInputs(), on_progress)


@contextmanager
def _unpacking_bundled_data(settings: RunSettings) -> Iterator[None]:
    """Bundled data is cached once it is loaded, so another thread can unpack it while torch is being imported."""
    with ThreadPoolExecutor(1) as loader:
        for key in ("data", "profile_source"):
            if getattr(settings, key, None) in bundled.DATA:
                loader.submit(load_data, getattr(settings, key))
        yield


def begin(store: Store, job: Job) -> None:
    """Store what the job tests and what it rests on, unless an earlier worker has."""
    if job.steps_done == 0:
        store.set_tested(job.account())
    if not pins.are_taken(store) and (basis := job.basis()).hashes:
        pins.take(store, basis)


@returning_unused_memory()
def work(
    store: Store, job: Job | None = None, watch: Callable[[], None] | None = None, *, own_process: bool = False
) -> None:
    """Work on a queued run until it ends or is paused.

    Args:
        store: the run.
        job: its job, if the caller has built it already.
        watch: called after each commit.
        own_process: whether this process does nothing else. If so, it is ended when a hung model holds up a pause
            or a stop.
    """
    keep_freed_memory()
    watchdog = Watchdog(store)
    watching = watched_by(watchdog.watch) if own_process else nullcontext()

    def after_commit() -> None:
        watchdog.beat()
        if watch:
            watch()

    with control.claim(store), control.slot(store), watching, sharing_cores(), refusing_exit():
        outputs.withdraw_pass(store)
        on_progress = _SetupProgress(store, watchdog)
        on_progress("Loading the model", 0)
        if job is None:
            job = rebuild(store, on_progress)
        begin(store, job)
        job.attach(store, _SetupProgress(store, watchdog, after_commit))
        drive(store, job, after_commit)


class _SetupProgress:
    """The callback that shows a job's set-up in the run's status, and lets a pause or stop cut the set-up short."""

    def __init__(self, store: Store, watchdog: Watchdog, after_write: Callable[[], None] | None = None) -> None:
        self._store = store
        self._watchdog = watchdog
        self._after_write = after_write
        self._next_write = 0.0

    def __call__(self, activity: str, share: float) -> None:
        self._watchdog.beat()
        control.raise_if_withdrawn(self._store)
        if time.monotonic() >= self._next_write:
            self._store.mark(RunState.RUNNING, activity, share=share)
            self._next_write = time.monotonic() + _STATUS_SECONDS
            if self._after_write:
                self._after_write()
