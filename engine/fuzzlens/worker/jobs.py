"""Building the job of any kind of run, through the builder that `runs.kinds` names for it."""

import pkgutil
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from fuzzlens.runs import Store
from fuzzlens.runs.driver import Job
from fuzzlens.runs.kinds import RunKind, kind_for, kind_of
from fuzzlens.settings.base import RunSettings
from fuzzlens.worker.cores import sharing_cores

ProgressCallback: TypeAlias = Callable[[str, float], None]  # takes an activity, and how much of it is done


class JobBuilder(Protocol):
    """What a kind's builder module has: the three functions below, for its own classes of settings and store."""

    def build(self, settings: Any, on_progress: ProgressCallback) -> Job: ...

    def check(self, settings: Any) -> None: ...

    def rebuild(self, store: Any, on_progress: ProgressCallback) -> Job: ...


def build(settings: RunSettings, on_progress: ProgressCallback) -> Job:
    """A new job. Whatever is impossible about its settings is raised here."""
    settings.require_same_task()
    with sharing_cores():
        return _builder(kind_for(settings)).build(settings, on_progress)


def check(settings: RunSettings) -> None:
    """Raise what `build` would, without profiling. It works on the CPU, so the caller holds no GPU memory."""
    settings.require_same_task()
    _builder(kind_for(settings)).check(settings)


def rebuild(store: Store, on_progress: ProgressCallback) -> Job:
    """A stored run's job, as it stood at its last commit."""
    store.require_components()
    return _builder(kind_of(store)).rebuild(store, on_progress)


def _builder(kind: RunKind) -> JobBuilder:
    return pkgutil.resolve_name(kind.builder)
