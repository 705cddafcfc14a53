"""The work of a run, in memory."""

from abc import ABC, abstractmethod
from typing import Any

from fuzzlens.loading.basis import Basis
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import Fact, RunState
from fuzzlens.runs import pins
from fuzzlens.runs.store import Store
from fuzzlens.settings.run import RunSettings


class Job(ABC):
    """Work that advances in steps, and can be saved between any two. Each kind of run has a subclass.

    Attributes:
        commit_seconds: the usual time between commits.
    """

    commit_seconds = 1.0
    steps_done = 0

    @classmethod
    def build(cls, settings: Any, objects: InMemoryInputs, on_progress: ProgressCallback) -> "Job":
        """A new job. Whatever is impossible about its settings is raised here."""
        raise NotImplementedError  # not abstract, because a job that another job builds does without it

    @classmethod
    def check(cls, settings: Any) -> None:
        """Raise what `build` would. It works on the CPU, so the caller holds no GPU memory."""
        cls.build(moved_to_cpu(settings), InMemoryInputs(), silent)

    @classmethod
    def rebuild(cls, store: Any, objects: InMemoryInputs, on_progress: ProgressCallback) -> "Job":
        """A stored run's job, as it stood at its last commit."""
        job = cls.build(settings_to_resume(store), objects, on_progress)
        job.take_up(store)
        return job

    def basis(self) -> Basis:
        """The models and the data that it works with, which must not change under the run."""
        return Basis()

    def take_up(self, store: Any) -> None:
        """Go back to the run's last commit. Raises if what the run rests on has changed."""
        pins.require_unchanged(store, self.basis())
        self.resume_from(store)

    def resume_from(self, store: Any) -> None:
        """Go back to the run's last commit, if it has had one."""
        self.steps_done = store.last_step()

    def account(self) -> list[Fact]:
        """What it tests, which the worker stores before the first step."""
        return []

    def attach(self, store: Any, on_progress: ProgressCallback) -> None:  # noqa: B027 (few jobs need it)
        """Called before the first commit. `on_progress` shows set-up between steps, and raises on a pause."""

    @abstractmethod
    def step(self) -> str | None:
        """Do a little work, or, if all is done, say so in a sentence."""

    @abstractmethod
    def commit(self, store: Any, state: RunState, reason: str) -> None:
        """Store all that happened since the last commit, together with the run's new status."""

    def close(self) -> None:  # noqa: B027 (few jobs need it)
        """End any process or thread that it has started."""


def moved_to_cpu(settings: RunSettings) -> Any:
    """The settings for a check on the CPU. Raises if the device that they ask for is not there."""
    from fuzzlens.models.devices import pick_device

    pick_device(settings.device)
    return settings.model_copy(update={"device": "cpu"})


def settings_to_resume(store: Store) -> Any:
    """A run's settings, with the device that it began on in place of `auto`."""
    device = (store.meta("setup") or {}).get("device", store.settings.device)
    return store.settings.model_copy(update={"device": device})
