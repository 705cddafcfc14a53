"""Building the job that repairs a model."""

from fuzzlens.campaign import account
from fuzzlens.records import Fact, facts_about
from fuzzlens.repair.job import Repair
from fuzzlens.runs import CampaignStore, RepairStore, open_store
from fuzzlens.runs.driver import Job
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.text import plural
from fuzzlens.worker.devices import moved_to_cpu, settings_to_resume
from fuzzlens.worker.jobs import ProgressCallback


class _RepairWithAccount(Repair):
    @property
    def facts(self) -> list[Fact]:
        """The campaigns that the findings come from, the model, and both sets of images."""
        campaigns = dict.fromkeys(open_store(run, CampaignStore).id for run in self.settings.runs)
        training = self._data.training
        clean = self._data.clean
        return [
            Fact("Findings", f"The confirmed findings of {', '.join(campaigns)}."),
            *self._models["original"].facts,
            Fact("Training data", f"{plural(len(training), 'image')} of {training.name}."),
            *facts_about(f"Training data {training.name}", account.data_facts(training)),
            Fact("Test data", f"{plural(len(clean), 'image')} of {clean.name}."),
            *facts_about(f"Test data {clean.name}", account.data_facts(clean)),
        ]


def build(settings: RepairSettings, on_progress: ProgressCallback) -> Job:
    return _RepairWithAccount(settings)


def check(settings: RepairSettings) -> None:
    Repair(moved_to_cpu(settings))


def rebuild(store: RepairStore, on_progress: ProgressCallback) -> Job:
    job = _RepairWithAccount(settings_to_resume(store))
    job.resume_from(store)
    return job
