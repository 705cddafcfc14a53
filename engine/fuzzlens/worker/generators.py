"""Building the job that trains a generator."""

from fuzzlens.runs import GeneratorStore
from fuzzlens.runs.driver import Job
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.training.generator import GeneratorTraining
from fuzzlens.worker.devices import moved_to_cpu, settings_to_resume
from fuzzlens.worker.jobs import ProgressCallback


def build(settings: GeneratorSettings, on_progress: ProgressCallback) -> Job:
    return GeneratorTraining(settings)


def check(settings: GeneratorSettings) -> None:
    GeneratorTraining(moved_to_cpu(settings))


def rebuild(store: GeneratorStore, on_progress: ProgressCallback) -> Job:
    job = GeneratorTraining(settings_to_resume(store))
    job.resume_from(store)
    return job
