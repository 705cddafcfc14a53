"""Building a study's job."""

from contextlib import suppress

from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.errors import DataError, RunError
from fuzzlens.records import Fact, facts_about
from fuzzlens.runs import StudyStore
from fuzzlens.runs.driver import Job
from fuzzlens.runs.store import NO_ACCOUNT
from fuzzlens.settings.data_options import NO_TABLE
from fuzzlens.settings.study import StudySettings
from fuzzlens.study.job import StudyJob
from fuzzlens.worker.jobs import ProgressCallback


class _StudyWithAccount(StudyJob):
    @property
    def facts(self) -> list[Fact]:
        """What holds for every model, and then what holds for each one alone."""
        names = self.settings.models
        trials = [trial.model_copy(update={"device": "cpu"}) for trial in self.settings.trials()]
        accounts = [CampaignInputs.build(trial).facts for trial in trials]
        shared = [fact for fact in accounts[0] if all(fact in facts for facts in accounts)]
        own = []
        for name, facts in zip(names, accounts, strict=True):
            own += facts_about(f"Model {name}", [fact for fact in facts if fact not in shared])
        if self.settings.answers_only:
            strategies = ", ".join(strategy.spelling for strategy in self.settings.strategies)
            criteria = ", ".join(criterion.spelling for criterion in self.settings.criteria)
            text = (
                "Only the models' answers are read, so whatever needs neurons or gradients is left out. "
                f"The study compares {strategies}, guided by {criteria}."
            )
            shared.append(Fact("Grid", text, doubtful=True))
        return [Fact("Models", f"{', '.join(names)}."), *shared, *dict.fromkeys(own)]


def build(settings: StudySettings, on_progress: ProgressCallback) -> Job:
    return _StudyWithAccount(settings)


def check(settings: StudySettings) -> None:
    """A study's job tries its campaigns on the CPU, and starts nothing before its first step."""
    StudyJob(settings)


def rebuild(store: StudyStore, on_progress: ProgressCallback) -> Job:
    try:
        return _resumed(store, store.settings)
    except (DataError, RunError) as error:
        if NO_ACCOUNT not in store.tested():
            raise
        # The first release passed over tables that are read today. The hashes show whether that is all that differs.
        with suppress(DataError, RunError):
            return _resumed(store, store.settings.model_copy(update={"labels_table": NO_TABLE}))
        raise error from None


def _resumed(store: StudyStore, settings: StudySettings) -> Job:
    job = _StudyWithAccount(settings)
    job.resume_from(store)
    return job
