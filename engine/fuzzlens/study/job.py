"""A study as a run: hand out the cells that are not done, and store each result as it arrives."""

import queue
import time
from concurrent.futures import BrokenExecutor, CancelledError, Future
from dataclasses import asdict
from typing import Any

from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.errors import FuzzLensError, RunError, describe
from fuzzlens.models.devices import pick_device
from fuzzlens.records import CellResult, RunState
from fuzzlens.runs import StudyStore, control
from fuzzlens.settings.study import StudySettings
from fuzzlens.study import cluster
from fuzzlens.study.cell import identity
from fuzzlens.study.pool import LocalPool, Pool, default_workers

_WAIT_SECONDS = 0.5


class StudyJob:
    """Nothing is started before the first step. A cell that a pause cuts short is run again from its start."""

    commit_seconds = 0.0

    def __init__(self, settings: StudySettings) -> None:
        self.settings, self._cells = settings, settings.cells
        self._device = settings.device if settings.scheduler else pick_device(settings.device).type
        trials = (trial.model_copy(update={"device": "cpu"}) for trial in settings.trials())
        self._identities = {parts.settings.model: identity(parts) for parts in map(CampaignInputs.build, trials)}
        if settings.scheduler:
            cluster.connect(settings.scheduler).close()
        self._done: set[int] = set()
        self._pool: Pool | None = None
        self._arrivals: queue.SimpleQueue[tuple[int, Future[CellResult]]] = queue.SimpleQueue()
        self._seconds, self._waiting_reason = 0.0, ""
        self._points = [self._point()]

    @property
    def steps_done(self) -> int:
        return len(self._done)

    @property
    def _hashes(self) -> dict[str, str]:
        named = ((name, model, digest) for model, each in self._identities.items() for name, digest in each.items())
        return {f"{name} for {model}": digest for name, model, digest in named if not name.startswith("version")}

    def resume_from(self, store: StudyStore) -> None:
        if (setup := store.meta("setup")) is None:
            return
        control.require_unchanged(store, setup["hashes"], self._hashes)
        self._done, self._points = {result.cell for result in store.results()}, []
        self._seconds = store.last_point()["seconds"]

    def step(self) -> str | None:
        if self.steps_done == len(self._cells):
            return "Finished."
        start = time.perf_counter()
        self._pool = self._pool or self._open_pool()
        result = self._next_result(self._pool)
        self._seconds += time.perf_counter() - start
        if result:
            self._done.add(result.cell)
            self._points.append({**self._point(), "result": asdict(result)})
        return None

    def _open_pool(self) -> Pool:
        settings, left = self.settings, [number for number in range(len(self._cells)) if number not in self._done]
        if settings.scheduler:
            self._pool = cluster.ClusterPool(settings.scheduler, self._device)
        else:
            self._pool = LocalPool(min(len(left), settings.workers or default_workers(self._device)))
        for number in left:
            cell = self._cells[number]
            future = self._pool.submit(number, settings.campaign(cell), self._identities[cell.model])
            future.add_done_callback(lambda done, number=number: self._arrivals.put((number, done)))  # type: ignore[misc]
        return self._pool

    def _next_result(self, pool: Pool) -> CellResult | None:
        try:
            number, future = self._arrivals.get(timeout=_WAIT_SECONDS)
        except queue.Empty:
            self._waiting_reason = pool.waiting_reason()
            return None
        self._waiting_reason = ""
        try:
            return future.result()
        except BrokenExecutor:
            raise RunError("A worker died, perhaps for lack of memory. Finished cells are kept; resume.") from None
        except CancelledError:
            raise RunError("The cluster has gone. Finished cells are kept; resume with --scheduler ADDRESS.") from None
        except FuzzLensError:
            raise
        except Exception as error:
            cell = self._cells[number]
            raise RunError(f"{cell.arm.label} failed on {cell.model}: {describe(error)}") from error

    def _point(self) -> dict[str, Any]:
        done, total = self.steps_done, len(self._cells)
        remaining = self._seconds / done * (total - done) if done > 2 else None
        return {"step": done, "steps": total, "stage": "Studying", "seconds": self._seconds, "remaining": remaining}

    def commit(self, store: StudyStore, state: RunState, reason: str) -> None:
        store.commit(self._points, state, reason or self._waiting_reason * state.active, {"hashes": self._hashes})
        self._points = []

    def close(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None
