"""What training a generator and repairing a model share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from fuzzlens.records import Arrays, RunState, nest, unnest
from fuzzlens.runs import TrainingStore, control


class TrainingJob(ABC):
    """Counts steps and seconds, and gathers the points and frames that the next commit stores."""

    commit_seconds = 2.0

    def __init__(self, steps: int, device: torch.device, hashes: dict[str, str], warnings: list[str]) -> None:
        self.steps, self.steps_done, self._seconds = steps, 0, 0.0
        self.setup = {"device": device.type, "threads": torch.get_num_threads(), "hashes": hashes, "warnings": warnings}
        self.point: dict[str, Any] = {}
        self._points: list[dict[str, Any]] = []
        self._frames: dict[int, Arrays] = {}

    @property
    @abstractmethod
    def stage(self) -> str:
        """What the next step does."""

    @abstractmethod
    def advance(self) -> dict[str, Any]:
        """Do step number `steps_done`. Returns the values of a point on the curves, or nothing."""

    @abstractmethod
    def conclude(self, store: TrainingStore) -> dict[str, Any]:
        """Write the product, and return the report."""

    @abstractmethod
    def state(self) -> Arrays: ...

    @abstractmethod
    def restore(self, state: Arrays) -> None: ...

    def remaining(self) -> float | None:
        """Seconds to go, at the pace so far."""
        return self._seconds / self.steps_done * (self.steps - self.steps_done) if self.steps_done else None

    def step(self) -> str | None:
        if self.steps_done == self.steps:
            return "Finished."
        start, stage = time.perf_counter(), self.stage
        values = self.advance()
        self.steps_done += 1
        self._seconds += time.perf_counter() - start
        self.point = {**self._position(stage), **values}
        if values:
            self._points.append(self.point)
        return None

    def _position(self, stage: str) -> dict[str, Any]:
        totals = {"step": self.steps_done, "steps": self.steps}
        return {**totals, "stage": stage, "seconds": self._seconds, "remaining": self.remaining()}

    def commit(self, store: TrainingStore, state: RunState, reason: str) -> None:
        report = self.conclude(store) if state == RunState.FINISHED else None
        points = [*self._points, self.point or self._position(self.stage)]
        store.commit(points, self._frames, self.state(), state, reason, setup=self.setup, report=report)
        self._points, self._frames = [], {}

    def close(self) -> None:  # noqa: B027
        """It starts nothing."""

    def resume_from(self, store: TrainingStore) -> None:
        if (setup := store.meta("setup")) is None:
            return
        control.require_unchanged(store, setup["hashes"], self.setup["hashes"])  # type: ignore[arg-type]
        torch.set_num_threads(setup["threads"])
        self.setup["threads"], self.point = setup["threads"], store.last_point()
        self.steps_done, self._seconds = self.point["step"], self.point["seconds"]
        self.restore(store.state())


@contextmanager
def seeded(random_seed: int) -> Iterator[None]:
    """For initial weights, which torch draws from its global generator. The caller's is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(random_seed)
        yield


def to_arrays(networks: nn.Module, optimisers: Mapping[str, torch.optim.Optimizer]) -> Arrays:
    def arrays(tensors: Mapping[str, torch.Tensor]) -> Arrays:
        return {name: value.detach().cpu().contiguous().numpy() for name, value in tensors.items()}

    state = nest("weights", arrays(networks.state_dict()))
    for name, optimiser in optimisers.items():
        for number, moments in optimiser.state_dict()["state"].items():
            state |= nest(f"optimisers/{name}/{number}", arrays(moments))
    return state


def from_arrays(state: Arrays, networks: nn.Module, optimisers: Mapping[str, torch.optim.Optimizer]) -> None:
    networks.load_state_dict({name: torch.tensor(value) for name, value in unnest("weights", state).items()})
    for name, optimiser in optimisers.items():
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in unnest(f"optimisers/{name}", state).items():
            number, moment = key.split("/")
            moments.setdefault(int(number), {})[moment] = torch.tensor(value)
        optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
