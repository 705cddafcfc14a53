"""A study as a run: hand out the cells that are not done, and store each result as it arrives."""

import queue
import time
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any, Self

from fuzzlens import library
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import DataError, FuzzLensError, RunError, describe
from fuzzlens.loading.basis import Basis, Examinee
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.devices import pick_device
from fuzzlens.models.loading import ModelSpec
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import Fact, RunState, facts_about
from fuzzlens.runs.job import Job
from fuzzlens.runs.migrations import NO_ACCOUNT
from fuzzlens.settings.data_options import NO_TABLE
from fuzzlens.study import cluster
from fuzzlens.study.cell import identity, open_inputs
from fuzzlens.study.pool import LocalPool, Pool, default_workers
from fuzzlens.study.settings import StudySettings
from fuzzlens.study.store import CellResult, StudyStore

_WAIT_SECONDS = 0.5  # for a result, before a step returns so that a pause or stop can be noticed
_CELLS_BEFORE_ESTIMATE = 3  # the first cells' times are mostly the workers starting


class StudyJob(Job):
    """A study in progress. Each step waits a moment for one more cell to finish.

    No worker is started before the first step. A cell that a pause cuts short is run again from its start.
    """

    commit_seconds = 0.0

    def __init__(self, settings: StudySettings, on_progress: ProgressCallback = silent) -> None:
        settings = _as_the_models_allow(settings)
        self.settings = settings
        self._identity_by_model: dict[str, dict[str, str]] = {}
        self._accounts: list[list[Fact]] = []
        self._tested: dict[str, tuple[ModelSpec, ModelUnderTest]] = {}
        # Each worker loads the models and data anew, so they are named as they are now, whatever the Library becomes.
        self._frozen = {name: library.frozen(name) for name in (*settings.models, settings.data)}
        for trial in settings.trials():
            campaign_inputs, learnt_referee = open_inputs(_on_cpu(trial), InMemoryInputs(), on_progress)
            self._identity_by_model[trial.model] = identity(campaign_inputs, learnt_referee)
            self._accounts.append(campaign_inputs.facts)
            spec = ModelSpec.of_model(self._with_frozen_names(trial), None, None)
            self._tested[trial.model] = (spec, campaign_inputs.tested)
        self._cells = settings.cells
        self._device = _device_of(settings)
        self._pool: Pool | None = None
        self._arrivals: queue.SimpleQueue[tuple[int, Future[CellResult]]] = queue.SimpleQueue()
        self._finished_cells: set[int] = set()
        self._seconds = 0.0
        self._waiting_reason = ""
        self._uncommitted_points = [self._progress_point()]

    @classmethod
    def build(cls, settings: StudySettings, objects: InMemoryInputs, on_progress: ProgressCallback) -> Self:
        return cls(settings, on_progress)

    @classmethod
    def check(cls, settings: StudySettings) -> None:
        """It tries its campaigns on the CPU anyway, and a cluster may have a device that this machine lacks."""
        settings = _as_the_models_allow(settings)
        for trial in settings.trials():
            CampaignInputs.build(_on_cpu(trial))
        _device_of(settings)

    @classmethod
    def rebuild(cls, store: StudyStore, objects: InMemoryInputs, on_progress: ProgressCallback) -> "StudyJob":
        def resumed(settings: StudySettings) -> "StudyJob":
            job = cls(settings, on_progress)
            job.take_up(store)
            return job

        try:
            return resumed(store.settings)
        except (DataError, RunError) as error:
            if NO_ACCOUNT not in store.tested():
                raise
            # A study of format 1 passed over tables that are read today. The hashes show whether that is all.
            with suppress(DataError, RunError):
                return resumed(store.settings.model_copy(update={"labels_table": NO_TABLE}))
            raise error from None

    def account(self) -> list[Fact]:
        """What holds for every model, and then what holds for each one alone."""
        names = self.settings.models
        accounts = self._accounts
        shared = [fact for fact in accounts[0] if all(fact in facts for facts in accounts)]
        own = []
        for name, facts in zip(names, accounts, strict=True):
            own += facts_about(f"Model {name}", [fact for fact in facts if fact not in shared])
        if self.settings.answers_only:
            strategies = ", ".join(strategy.spelling for strategy in self.settings.strategies)
            criteria = ", ".join(criterion.spelling for criterion in self.settings.criteria)
            text = (
                "Only the models' answers are read, so whatever needs neurons or gradients is left out. "
                f"The study compares {strategies}, guided by {criteria}."
            )
            shared.append(Fact("Grid", text, doubtful=True))
        return [Fact("Models", f"{', '.join(names)}."), *shared, *dict.fromkeys(own)]

    @property
    def steps_done(self) -> int:  # type: ignore[override]
        return len(self._finished_cells)

    @property
    def _hashes(self) -> dict[str, str]:
        """What must not change before the study is resumed. The version of FuzzLens may."""
        hashes = {}
        for model, model_identity in self._identity_by_model.items():
            for name, digest in model_identity.items():
                if not name.startswith("version"):
                    hashes[f"{name} for {model}"] = digest
        return hashes

    def _with_frozen_names(self, campaign: CampaignSettings) -> CampaignSettings:
        names = {key: getattr(campaign, key) for key in ("model", "data", "profile_data")}
        return campaign.model_copy(update={key: self._frozen.get(name, name) for key, name in names.items()})

    def basis(self) -> Basis:
        """Local cells load each model from its files, so this does too. They refuse other weights themselves."""
        models = {}
        for name, (spec, tested) in self._tested.items():
            model = tested.model
            if not self.settings.scheduler:
                afresh = spec.open(tested.data.images, model.device)
                model = afresh if afresh.network.digest == model.network.digest else model
            models[f"model for {name}"] = Examinee(model, tested.data)
        return Basis(self._hashes, models)

    def resume_from(self, store: StudyStore) -> None:
        if store.meta("setup") is None:  # nothing has been committed yet
            return
        self._finished_cells = {result.cell for result in store.results()}
        self._seconds = store.last_point()["seconds"]
        self._uncommitted_points = []

    def step(self) -> str | None:
        if self.steps_done == len(self._cells):
            return "Finished."
        start = time.perf_counter()
        if self._pool is None:
            self._pool = self._open_pool()
            self._submit_unfinished_cells(self._pool)
        result = self._next_result(self._pool)
        self._seconds += time.perf_counter() - start
        if result:
            self._finished_cells.add(result.cell)
            self._uncommitted_points.append({**self._progress_point(), "result": asdict(result)})
        return None

    def _open_pool(self) -> Pool:
        if self.settings.scheduler:
            return cluster.ClusterPool(self.settings.scheduler, self._device)
        workers = self.settings.workers or default_workers(self._device)
        cells_left = len(self._cells) - self.steps_done
        return LocalPool(min(workers, cells_left))

    def _submit_unfinished_cells(self, pool: Pool) -> None:
        # A model's cells follow one another, since a worker keeps only its last model open.
        for number, cell in sorted(enumerate(self._cells), key=lambda pair: (pair[1].repeat, pair[1].model)):
            if number not in self._finished_cells:
                campaign = self._with_frozen_names(self.settings.campaign(cell))
                future = pool.submit(number, campaign, self._identity_by_model[cell.model])
                future.add_done_callback(partial(self._note_arrival, number))

    def _note_arrival(self, number: int, future: Future[CellResult]) -> None:
        """The pool calls this, on a thread of its own, when a cell ends in any way."""
        self._arrivals.put((number, future))

    def _next_result(self, pool: Pool) -> CellResult | None:
        """The next cell to finish, or None if none does within `_WAIT_SECONDS`."""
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
            raise RunError(cluster.SCHEDULER_LOST) from None
        except FuzzLensError:
            raise
        except Exception as error:
            cell = self._cells[number]
            raise RunError(f"{cell.arm.label} failed on {cell.model}: {describe(error)}") from error

    def _progress_point(self) -> dict[str, Any]:
        done = self.steps_done
        total = len(self._cells)
        remaining = None
        if done >= _CELLS_BEFORE_ESTIMATE:
            remaining = self._seconds / done * (total - done)
        return {"step": done, "steps": total, "stage": "Studying", "seconds": self._seconds, "remaining": remaining}

    def commit(self, store: StudyStore, state: RunState, reason: str) -> None:
        if state.active and not reason:
            reason = self._waiting_reason
        if self.settings.answers_only and not store.settings.answers_only:
            store.narrow_to(self.settings)
        store.commit(self._uncommitted_points, state, reason, {"hashes": self._hashes})
        self._uncommitted_points = []

    def close(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None


def _device_of(settings: StudySettings) -> str:
    """The device for the cells. It raises for a wrong one, or a wrong scheduler, before any run is stored."""
    if not settings.scheduler:
        return pick_device(settings.device).type
    cluster.connect(settings.scheduler).close()
    return settings.device  # a cluster's devices are not this machine's, so the pool resolves `auto` there


def _as_the_models_allow(settings: StudySettings) -> StudySettings:
    """The study without what needs neurons, if one of its models has none."""
    if settings.answers_only:
        return settings
    for trial in map(_on_cpu, settings.trials()):
        if not ModelUnderTest.open_unlabelled(trial, InMemoryInputs(), trial.layers).model.layers:
            return settings.without_neurons()
    return settings


def _on_cpu(campaign: CampaignSettings) -> CampaignSettings:
    return campaign.model_copy(update={"device": "cpu"})
