"""Building a study's job."""

from fuzzlens.runs import StudyStore
from fuzzlens.runs.driver import Job
from fuzzlens.settings.study import StudySettings
from fuzzlens.study.job import StudyJob
from fuzzlens.worker.jobs import ProgressCallback


def build(settings: StudySettings, on_progress: ProgressCallback) -> Job:
    return StudyJob(settings)


def check(settings: StudySettings) -> None:
    """A study's job tries its campaigns on the CPU, and starts nothing before its first step."""
    StudyJob(settings)


def rebuild(store: StudyStore, on_progress: ProgressCallback) -> Job:
    job = StudyJob(store.settings)
    job.resume_from(store)
    return job
