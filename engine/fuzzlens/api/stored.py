"""What every kind of stored run offers in Python."""

from typing import Generic, TypeVar

from fuzzlens.records import Fact, RunState
from fuzzlens.runs import Store, control

S = TypeVar("S", bound=Store)


class StoredRun(Generic[S]):
    """A run of any kind, known by its `id`."""

    def __init__(self, store: S) -> None:
        self._store = store
        self.id = store.id

    @property
    def state(self) -> RunState:
        return control.status(self._store).state

    @property
    def tested(self) -> list[Fact]:
        """The account of what was tested: which weights, preprocessing, labels and layers, and what was left out."""
        return self._store.tested()

    def pause(self) -> None:
        """Ask the run's worker to commit and leave. Returns at once."""
        control.pause(self._store)

    def stop(self) -> None:
        """End the run for good, keeping its results so far. Returns at once."""
        control.stop(self._store)
