"""What an assessment has found so far: why the model fails, how often, and where. It does not import torch."""

from dataclasses import dataclass

from fuzzlens.assessments.store import AssessmentSetup, AssessmentStore
from fuzzlens.audits import sentences as audit_sentences
from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.store import AuditStore
from fuzzlens.campaign import ranking, sentences
from fuzzlens.campaign import results as campaign_results
from fuzzlens.campaign.ranking import DescribedWeakness
from fuzzlens.campaign.results import share_spent
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import discoveries
from fuzzlens.records import RunState, Setup, warnings_in
from fuzzlens.runs import control
from fuzzlens.runs.progress import progress_sentence, steps_shown
from fuzzlens.runs.store import Store
from fuzzlens.scorecards import sentences as scorecard_sentences
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.text import plural

# The others are about neurons, gradients and speed, on which no figure of an assessment depends.
_DECISIVE_CHECKS = ("Clean accuracy", "Stability", "Referee")
# Topics of the account. The user chose neither seeds nor layers, and the health check gives the accuracy.
_NOT_THE_USERS = ("Seeds", "Layers", "Unmeasured")


@dataclass(frozen=True)
class SurveyResults:
    """A survey that has begun, with the number of its weaknesses and the first of them."""

    store: CampaignStore
    setup: Setup
    count: int
    first: list[DescribedWeakness]


@dataclass(frozen=True)
class AssessmentResults:
    """An assessment as it is stored at one moment. A part that has nothing to show is None."""

    store: AssessmentStore
    setup: AssessmentSetup
    audit: AuditResults | None
    scorecard: ScorecardResults | None
    survey: SurveyResults | None

    @property
    def why(self) -> list[str]:
        """The audit's sentences. An assessment that was begun without one has none."""
        if self.audit is None:
            return [self._why_missing(AuditStore, "audit")] if self.setup.has_audit else []
        is_finished = control.status(self.audit.store).state == RunState.FINISHED
        return audit_sentences.opening(self.audit, is_finished=is_finished)

    @property
    def how_often(self) -> list[str]:
        if self.scorecard is None:
            return [self._why_missing(ScorecardStore, "scorecard")]
        return [*scorecard_sentences.opening(self.scorecard), scorecard_sentences.basis(self.scorecard)]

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


def read_assessment(store: AssessmentStore, weaknesses: int) -> AssessmentResults | None:
    """The assessment with its first `weaknesses` described. None until its health check is done."""
    setup = store.setup()
    if setup is None:
        return None
    scorecard = store.scorecard()
    results = ScorecardResults.read(scorecard) if scorecard else None
    audit = store.audit()
    audited = AuditResults.read(audit) if audit else None
    return AssessmentResults(store, setup, audited, results, _read_survey(store.survey(), weaknesses))


def _read_survey(store: CampaignStore | None, weaknesses: int) -> SurveyResults | None:
    setup = store.setup() if store else None
    if store is None or setup is None:
        return None
    count = len(discoveries(store))
    return SurveyResults(store, setup, count, ranking.of_campaign(store, setup, weaknesses))


def warnings(store: AssessmentStore) -> list[str]:
    """What is doubtful about any of its parts, each sentence once."""
    found = store.setup_warnings()
    if setup := store.setup():
        found += [check.sentence for check in setup.checks if check.status != "good" and check.name in _DECISIVE_CHECKS]
    if audit := store.audit():
        found += [fact.text for fact in audit.tested() if fact.doubtful and fact.about.startswith("Training data")]
    if scorecard := store.scorecard():
        found += scorecard_sentences.warnings(scorecard, about_clean_accuracy=False)  # the health check has said it
    facts = store.tested()
    if survey := store.survey():
        found += campaign_results.warnings(survey)
        facts += survey.tested()
    beside_the_point = warnings_in(fact for fact in facts if fact.topic in _NOT_THE_USERS)
    return [warning for warning in dict.fromkeys(found) if warning not in beside_the_point]


def position(store: AssessmentStore) -> tuple[str, float]:
    """What an active assessment is doing, and how much of that is done, from 0 to 1."""
    survey = store.survey()
    part = survey or store.scorecard() or store.audit() or store
    stage = "1, health check"
    if setup := store.setup():
        titles: dict[type, str] = {AssessmentStore: "Health check", **setup.kinds}
        stage = f"{list(titles).index(type(part)) + 1} of {len(titles)}, {titles[type(part)].lower()}"
    status = control.status(part)
    point = part.last_point()
    if status.reason or not point or part is store:
        return f"Stage {stage}. {status.reason.rstrip('.') or 'Starting'}…", status.share or 0.0
    if survey:
        spent = float(share_spent(survey.settings, survey.progress()))
        return f"Stage {stage}. Searching: {spent:.0%} of the time spent.", spent
    step, steps = steps_shown(point)
    return f"Stage {stage}. {progress_sentence(point, part.unit)}", step / steps
