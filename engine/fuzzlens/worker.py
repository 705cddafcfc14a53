"""Working on a queued run: `python -m fuzzlens.worker RUN`, or in the caller's own process.

The engine is imported inside the functions, so that a worker waiting for a slot holds no torch in memory.
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import TYPE_CHECKING

from fuzzlens.data import load_data
from fuzzlens.records import RunState
from fuzzlens.runs import AnyStore, CampaignStore, StudyStore, control, open_store
from fuzzlens.runs.catalogue import AnySettings
from fuzzlens.runs.driver import Job, drive
from fuzzlens.runs.watchdog import Watchdog
from fuzzlens.settings import CampaignSettings, bundled
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.settings.study import StudySettings

if TYPE_CHECKING:
    from fuzzlens.campaign.model_under_test import ProgressCallback
    from fuzzlens.study.job import StudyJob
    from fuzzlens.training.job import TrainingJob


def build(settings: AnySettings, on_progress: "ProgressCallback") -> Job:
    """A new job. Whatever is impossible about its settings is raised here."""
    if isinstance(settings, StudySettings):
        return _build_study(settings)
    if not isinstance(settings, CampaignSettings):
        return _build_training(settings)
    from fuzzlens.campaign.inputs import CampaignInputs
    from fuzzlens.campaign.loop import Campaign

    return Campaign(CampaignInputs.build(settings), on_progress)


def check(settings: AnySettings) -> None:
    """Raise what `build` would, without profiling. It works on the CPU, so the caller holds no GPU memory."""
    from fuzzlens.campaign.inputs import CampaignInputs
    from fuzzlens.models.devices import pick_device

    if isinstance(settings, StudySettings):
        _build_study(settings)
        return
    pick_device(settings.device)
    on_cpu = settings.model_copy(update={"device": "cpu"})
    if isinstance(on_cpu, CampaignSettings):
        CampaignInputs.build(on_cpu)
    else:
        _build_training(on_cpu)


def rebuild(store: AnyStore, on_progress: "ProgressCallback") -> Job:
    """A stored run's job, as it stood at its last commit."""
    if isinstance(store, CampaignStore):
        with ThreadPoolExecutor(1) as helper:  # bundled data unpacks, and is cached, while torch is imported
            helper.map(load_data, {store.settings.data, store.settings.profile_source or ""} & set(bundled.DATA))
            from fuzzlens.campaign.resume import prepare

        return prepare(store, None, on_progress)
    if isinstance(store, StudyStore):
        study = _build_study(store.settings)
        study.resume_from(store)
        return study
    device = (store.meta("setup") or {}).get("device", store.settings.device)
    job = _build_training(store.settings.model_copy(update={"device": device}))
    job.resume_from(store)
    return job


def _build_study(settings: StudySettings) -> "StudyJob":
    from fuzzlens.study.job import StudyJob

    return StudyJob(settings)


def _build_training(settings: GeneratorSettings | RepairSettings) -> "TrainingJob":
    from fuzzlens.repair.job import Repair
    from fuzzlens.training.generator import GeneratorTraining

    return Repair(settings) if isinstance(settings, RepairSettings) else GeneratorTraining(settings)


def work(
    store: AnyStore, job: Job | None = None, watch: Callable[[], None] | None = None, *, own_process: bool = False
) -> None:
    """Run until the run ends or is paused. `watch` is called after each commit.

    With `own_process`, a pause or stop that a hung model holds up ends the process.
    """
    watchdog = Watchdog(store)

    def committed() -> None:
        watchdog.beat()
        if watch:
            watch()

    with control.claim(store), control.slot(store), watchdog.watching() if own_process else nullcontext():
        on_progress = _report_to(store, watchdog)
        on_progress("Loading the model", 0)
        drive(store, job or rebuild(store, on_progress), committed)


def _report_to(store: AnyStore, watchdog: Watchdog) -> "ProgressCallback":
    due = 0.0

    def on_progress(activity: str, share: float) -> None:
        nonlocal due
        watchdog.beat()
        control.raise_if_withdrawn(store)
        if time.monotonic() >= due:
            store.mark(RunState.RUNNING, activity, share=share)
            due = time.monotonic() + 0.3

    return on_progress


if __name__ == "__main__":
    work(open_store(sys.argv[1]), own_process=True)
