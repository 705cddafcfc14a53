"""Building the job that repairs a model, by either method."""

from fuzzlens.repair.job import Repair
from fuzzlens.repair.weakness_inputs import RepairObjects, WeaknessInputs
from fuzzlens.repair.weakness_job import WeaknessRepair, stored_causes
from fuzzlens.runs import RepairStore
from fuzzlens.runs.driver import Job
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.training.job import TrainingJob
from fuzzlens.worker.devices import moved_to_cpu, settings_to_resume
from fuzzlens.worker.jobs import ProgressCallback


def build(settings: RepairSettings, on_progress: ProgressCallback, objects: RepairObjects | None = None) -> Job:
    if settings.method == "findings":
        return Repair(settings)
    return WeaknessRepair(settings, WeaknessInputs.open(settings, objects or RepairObjects()), on_progress)


def check(settings: RepairSettings) -> None:
    if settings.method == "findings":
        Repair(moved_to_cpu(settings))
    else:
        WeaknessInputs.open(moved_to_cpu(settings), RepairObjects())


def rebuild(store: RepairStore, on_progress: ProgressCallback, objects: RepairObjects | None = None) -> Job:
    settings = settings_to_resume(store)
    job: TrainingJob
    if settings.method == "findings":
        job = Repair(settings, has_begun=store.meta("setup") is not None)
    else:
        inputs = WeaknessInputs.open(settings, objects or RepairObjects(), stored_causes=stored_causes(store))
        job = WeaknessRepair(settings, inputs, on_progress)
    job.resume_from(store)
    return job
