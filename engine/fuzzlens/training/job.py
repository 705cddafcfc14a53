"""What training a generator and repairing a model share."""

import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from fuzzlens.models.devices import full_precision
from fuzzlens.records import Arrays, RunState, nest, unnest
from fuzzlens.runs.job import Job
from fuzzlens.training.store import SO_FAR, TrainingStore


class TrainingJob(Job):
    """A run of a known number of steps that trains networks. It keeps the time, and gathers what a commit stores.

    Attributes:
        setup: what a resumed run must find unchanged, and the warnings to show.
        point: the latest row of progress, with the curves' values if its step measured any.
    """

    commit_seconds = 2.0

    def __init__(self, steps: int, device: torch.device, hashes: dict[str, str], warnings: list[str]) -> None:
        self._training_device = device
        self.steps = steps
        self.setup: dict[str, Any] = {
            "device": device.type,
            "threads": torch.get_num_threads(),
            "hashes": hashes,
            "warnings": warnings,
        }
        self.point: dict[str, Any] = {}
        self._seconds = 0.0
        # These two hold what has not been committed yet. A frame is a grid of images, keyed by its step.
        self._points: list[dict[str, Any]] = []
        self._frames: dict[int, Arrays] = {}

    @property
    @abstractmethod
    def stage(self) -> str:
        """What the next step does."""

    @abstractmethod
    def advance(self) -> dict[str, Any]:
        """Do step number `steps_done`. Return the values of a point on the curves, or an empty dict."""

    @abstractmethod
    def conclude(self, store: TrainingStore) -> dict[str, Any]:
        """Write the trained weights to `store.product`, and return the report."""

    @abstractmethod
    def state(self) -> Arrays:
        """All that `restore` needs in order to go on after the last step."""

    @abstractmethod
    def restore(self, state: Arrays) -> None: ...

    def product_so_far(self, store: TrainingStore) -> bytes | None:
        """The file that a stop should leave, if unfinished weights are of any use.

        Every commit stores it, so that a paused or killed run can be stopped without a worker.
        """
        return None

    def remaining(self) -> float | None:
        """The seconds to go at the pace so far, or None if there is no estimate."""
        if self.steps_done == 0:
            return None
        return self._seconds / self.steps_done * (self.steps - self.steps_done)

    def step(self) -> str | None:
        if self.steps_done == self.steps:
            return "Finished."
        start = time.perf_counter()
        stage = self.stage
        with full_precision(self._training_device):
            values = self.advance()
        self.steps_done += 1
        self._seconds += time.perf_counter() - start
        self.point = {**self._position(stage), **values}
        if values:
            self._points.append(self.point)
        return None

    def _position(self, stage: str) -> dict[str, Any]:
        return {
            "step": self.steps_done,
            "steps": self.steps,
            "stage": stage,
            "seconds": self._seconds,
            "remaining": self.remaining(),
        }

    def commit(self, store: TrainingStore, state: RunState, reason: str) -> None:
        with full_precision(self._training_device):
            report = self.conclude(store) if state == RunState.FINISHED else None
        latest_point = self.point or self._position(self.stage)
        points = [*self._points, latest_point]
        resume = self.state()
        so_far = None if state == RunState.FINISHED else self.product_so_far(store)
        if so_far:
            resume |= nest(SO_FAR, {"file": np.frombuffer(so_far, np.uint8)})
        store.commit(points, self._frames, resume, state, reason, setup=self.setup, report=report)
        self._points = []
        self._frames = {}

    def resume_from(self, store: TrainingStore) -> None:
        """Go back to where the run stood at its last commit, if it has had one."""
        stored_setup = store.meta("setup")
        if stored_setup is None:
            return
        torch.set_num_threads(stored_setup["threads"])  # sums are rounded differently by another number of threads
        self.setup["threads"] = stored_setup["threads"]
        self.point = store.last_point()
        self.steps_done = self.point["step"]
        self._seconds = self.point["seconds"]
        self.restore(store.state())


@contextmanager
def seeded(random_seed: int) -> Iterator[None]:
    """Seed torch's global generator, from which initial weights are drawn, and afterwards put it back as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(random_seed)
        yield


def to_arrays(networks: nn.Module, optimisers: Mapping[str, torch.optim.Optimizer]) -> Arrays:
    """A checkpoint, with the keys `weights/KEY` and `optimisers/NAME/PARAMETER NUMBER/MOMENT`."""
    state = nest("weights", _to_numpy(networks.state_dict()))
    for name, optimiser in optimisers.items():
        for number, moments in optimiser.state_dict()["state"].items():
            state |= nest(f"optimisers/{name}/{number}", _to_numpy(moments))
    return state


def _to_numpy(tensors: Mapping[str, torch.Tensor]) -> Arrays:
    return {name: value.detach().cpu().contiguous().numpy() for name, value in tensors.items()}


def from_arrays(state: Arrays, networks: nn.Module, optimisers: Mapping[str, torch.optim.Optimizer]) -> None:
    """Load a checkpoint that `to_arrays` made."""
    networks.load_state_dict({name: torch.tensor(value) for name, value in unnest("weights", state).items()})
    for name, optimiser in optimisers.items():
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in unnest(f"optimisers/{name}", state).items():
            number, moment = key.split("/")
            moments.setdefault(int(number), {})[moment] = torch.tensor(value)
        optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
