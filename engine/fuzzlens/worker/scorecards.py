"""Building the job that measures a scorecard."""

from fuzzlens.runs import ScorecardStore
from fuzzlens.runs.driver import Job
from fuzzlens.scorecards.job import ScorecardJob
from fuzzlens.settings.scorecard import ScorecardSettings
from fuzzlens.worker.devices import moved_to_cpu, settings_to_resume
from fuzzlens.worker.jobs import ProgressCallback


def build(settings: ScorecardSettings, on_progress: ProgressCallback) -> Job:
    return ScorecardJob(settings)


def check(settings: ScorecardSettings) -> None:
    ScorecardJob(moved_to_cpu(settings))


def rebuild(store: ScorecardStore, on_progress: ProgressCallback) -> Job:
    job = ScorecardJob(settings_to_resume(store))
    job.resume_from(store)
    return job
