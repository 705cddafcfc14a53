"""Building the job that measures a diff."""

from fuzzlens.diffs.job import DiffJob
from fuzzlens.runs import DiffStore
from fuzzlens.runs.driver import Job
from fuzzlens.settings.diff import DiffSettings
from fuzzlens.worker.devices import moved_to_cpu, settings_to_resume
from fuzzlens.worker.jobs import ProgressCallback


def build(settings: DiffSettings, on_progress: ProgressCallback) -> Job:
    return DiffJob(settings)


def check(settings: DiffSettings) -> None:
    DiffJob(moved_to_cpu(settings))


def rebuild(store: DiffStore, on_progress: ProgressCallback) -> Job:
    job = DiffJob(settings_to_resume(store))
    job.resume_from(store)
    return job
