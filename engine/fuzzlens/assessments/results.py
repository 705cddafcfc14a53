"""What an assessment has found so far: how often the model fails, and where. It does not import torch."""

from dataclasses import dataclass

from fuzzlens.presentation import advice, ranking, sentences
from fuzzlens.presentation.ranking import DescribedWeakness
from fuzzlens.records import Setup
from fuzzlens.runs import AssessmentStore, CampaignStore, ScorecardStore, Store, control, weakness_groups
from fuzzlens.runs.assessments import AssessmentSetup
from fuzzlens.scorecards import sentences as scorecard_sentences
from fuzzlens.scorecards import summary as scorecard_summary
from fuzzlens.scorecards.results import Results, read_results
from fuzzlens.text import plural


@dataclass(frozen=True)
class Survey:
    """A survey that has begun, with the number of its weaknesses and the first of them."""

    store: CampaignStore
    setup: Setup
    count: int
    first: list[DescribedWeakness]


@dataclass(frozen=True)
class Assessment:
    """An assessment as it is stored at one moment. A part that has nothing to show is None."""

    store: AssessmentStore
    setup: AssessmentSetup
    scorecard: Results | None
    survey: Survey | None

    @property
    def how_often(self) -> list[str]:
        if self.scorecard is None:
            return [self._why_missing(ScorecardStore, "scorecard")]
        images = plural(self.scorecard.images, "image")
        return [*scorecard_sentences.opening(self.scorecard), f"These figures rest on {images}."]

    @property
    def where(self) -> str:
        survey = self.survey
        if survey is None:
            return self._why_missing(CampaignStore, "survey")
        found = sentences.with_weaknesses(survey.count, sentences.counts_sentence(survey.store.counts()))
        inputs = plural(survey.store.progress().inputs, "input")
        return f"From {inputs}, the survey has {found}."

    def _why_missing(self, kind: type[Store], name: str) -> str:
        if self.store.has_begun(kind) and self.store.part(kind) is None:
            return f"The {name} has been deleted."
        if control.status(self.store).state.active:
            return f"The {name}'s results will appear here."
        return f"The {name} has no results."


def read_assessment(store: AssessmentStore, weaknesses: int) -> Assessment | None:
    """The assessment with its first `weaknesses` described. None until its health check is done."""
    setup = store.setup()
    if setup is None:
        return None
    scorecard = store.scorecard()
    results = read_results(scorecard) if scorecard else None
    return Assessment(store, setup, results, _read_survey(store.survey(), weaknesses))


def _read_survey(store: CampaignStore | None, weaknesses: int) -> Survey | None:
    setup = store.setup() if store else None
    if store is None or setup is None:
        return None
    count = len(weakness_groups.discoveries(store))
    return Survey(store, setup, count, ranking.of_campaign(store, setup, weaknesses))


def warnings(store: AssessmentStore) -> list[str]:
    """What is doubtful about any of the three parts, each sentence once."""
    found = store.setup_warnings()
    if setup := store.setup():
        found += [check.sentence for check in setup.checks if check.status != "good"]
    if scorecard := store.scorecard():
        found += scorecard_summary.warnings(scorecard)
    if survey := store.survey():
        found += advice.warnings(survey)
    return list(dict.fromkeys(found))
