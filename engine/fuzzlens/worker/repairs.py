"""Building the job that repairs a model."""

from fuzzlens.repair.job import Repair
from fuzzlens.runs import RepairStore
from fuzzlens.runs.driver import Job
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.worker.devices import moved_to_cpu, settings_to_resume
from fuzzlens.worker.jobs import ProgressCallback


def build(settings: RepairSettings, on_progress: ProgressCallback) -> Job:
    return Repair(settings)


def check(settings: RepairSettings) -> None:
    Repair(moved_to_cpu(settings))


def rebuild(store: RepairStore, on_progress: ProgressCallback) -> Job:
    job = Repair(settings_to_resume(store), has_begun=store.meta("setup") is not None)
    job.resume_from(store)
    return job
