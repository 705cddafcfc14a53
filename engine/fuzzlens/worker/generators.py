"""Building the job that trains a generator."""

import torch

from fuzzlens.paths import write_whole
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


def save_generator_so_far(store: GeneratorStore) -> None:
    """Write the generator of an unfinished training from the networks in its resume state."""
    threads = torch.get_num_threads()
    job = GeneratorTraining(store.settings.model_copy(update={"device": "cpu"}))
    job.resume_from(store)
    torch.set_num_threads(threads)  # a resume sets the run's own count
    content = job.product_so_far(store)
    if content:
        write_whole(store.product, content)
