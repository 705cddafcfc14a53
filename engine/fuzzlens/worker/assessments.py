"""Building the job of an assessment, which begins with its health check."""

from fuzzlens.assessments import plan
from fuzzlens.assessments.job import AssessmentJob
from fuzzlens.health.examination import check_health
from fuzzlens.runs import AssessmentStore
from fuzzlens.runs.driver import Job
from fuzzlens.settings.assessment import AssessmentSettings
from fuzzlens.worker import jobs
from fuzzlens.worker.devices import moved_to_cpu
from fuzzlens.worker.jobs import ProgressCallback


def build(settings: AssessmentSettings, on_progress: ProgressCallback) -> Job:
    # The survey learns the referee later, so that the scorecard's first figures do not wait for it.
    health = check_health(settings.for_checking(), on_progress=on_progress, may_learn=False)
    return AssessmentJob(plan.setup_from(health, settings), health.tested, jobs.rebuild)


def check(settings: AssessmentSettings) -> None:
    plan.setup_from(check_health(moved_to_cpu(settings).for_checking(), may_learn=False), settings)


def rebuild(store: AssessmentStore, on_progress: ProgressCallback) -> Job:
    setup = store.setup()
    if setup is None:
        return build(store.settings, on_progress)
    job = AssessmentJob(setup, store.tested(), jobs.rebuild)
    job.resume_from(store)
    return job
