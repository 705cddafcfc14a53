"""Assessments in Python: making one, and reading one that is stored."""

from typing import Any, Self, Unpack

from fuzzlens.assessments.next_steps import next_steps
from fuzzlens.assessments.results import position, read_assessment, warnings
from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.assessments.store import AssessmentStore
from fuzzlens.assessments.view import assessment_view
from fuzzlens.audits.api import Audit, LabelledLike
from fuzzlens.campaign.api import Run
from fuzzlens.loading.keywords import DataKeywords, ModelKeywords, Names, RefereeKeywords, RunKeywords
from fuzzlens.loading.objects import ImagesLike, LabelsLike, ModelLike, split_inputs
from fuzzlens.records import Check, Fact
from fuzzlens.runs.api import StoredRun
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.job import Job
from fuzzlens.runs.progress import Position
from fuzzlens.scorecards.api import Scorecard
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.sentences import rough_ranking
from fuzzlens.views.view import Step, View

_SECONDS_FOR_A_RANKING = 20


class Assessment(StoredRun[AssessmentStore]):
    """A stored assessment: a health check, an audit, a scorecard and a survey."""

    store_class = AssessmentStore
    page = "assessment"

    def __init__(self, store: AssessmentStore) -> None:
        super().__init__(store)
        self._has_told_accuracy = False
        self._has_told_ranking = False
        self._watched_audit: Audit | None = None

    @staticmethod
    def job_class() -> type[Job]:
        from fuzzlens.assessments.job import AssessmentJob

        return AssessmentJob

    def __repr__(self) -> str:
        return f"<Assessment {self.id}: {self.state}>"

    @property
    def health(self) -> list[Check]:
        """The lines of its health check."""
        setup = self.store.setup()
        return setup.checks if setup else []

    @property
    def audit(self) -> Audit | None:
        """Why the model fails. None until that part has begun."""
        part = self.store.audit()
        return Audit(part) if part else None

    @property
    def scorecard(self) -> Scorecard | None:
        """How often the model fails. None until that part has begun."""
        part = self.store.scorecard()
        return Scorecard(part) if part else None

    @property
    def survey(self) -> Run | None:
        """Where it breaks. None until that part has begun."""
        part = self.store.survey()
        return Run(part) if part else None

    @property
    def next_steps(self) -> list[Step]:
        """What to do about it, the most pressing first."""
        results = read_assessment(self.store, weaknesses=0)
        return next_steps(results) if results else []

    @property
    def tested(self) -> list[Fact]:
        """The survey's account, once there is one, since that also describes the referee that it learnt."""
        survey = self.survey
        return (survey.tested if survey else []) or super().tested

    @property
    def warnings(self) -> list[str]:
        return warnings(self.store)

    @property
    def summary(self) -> dict[str, Any]:
        parts = {"audit": self.audit, "scorecard": self.scorecard, "survey": self.survey}
        return {
            **self.listing,
            "checks": [vars(check) for check in self.health],
            **{name: part.summary if part else None for name, part in parts.items()},
            "next_steps": [
                {"title": step.title, "text": step.text, "command": step.command} for step in self.next_steps
            ],
        }

    def add_to_report(self, *, diff: str | StoredRun[Any] | None = None, note: str = "") -> None:
        """Have the report include a stored diff and your own note, in the place of any that it had."""
        self.store.add_to_report(diff=diff.id if isinstance(diff, StoredRun) else diff, note=note)

    def view(self) -> View:
        return assessment_view(self.store)

    def position(self) -> Position:
        sentence, share = position(self.store)
        stage, _, detail = sentence.partition(". ")
        return Position(stage, share, detail)

    def news(self) -> list[str]:
        """The end may be minutes away, so the accuracy, a shortcut and a rough ranking are told when known."""
        if not self._has_told_accuracy and self.health:
            self._has_told_accuracy = True
            return [self.health[0].sentence]
        self._watched_audit = self._watched_audit or self.audit
        if self._watched_audit and (shortcuts := self._watched_audit.news()):
            return shortcuts
        part = self.store.scorecard()
        is_due = part and not self._has_told_ranking and part.last_point().get("seconds", 0) >= _SECONDS_FOR_A_RANKING
        if part and is_due and (so_far := ScorecardResults.read(part)):
            self._has_told_ranking = True
            return [rough_ranking(so_far)]
        return []

    def resume(
        self,
        model: ModelLike | None = None,
        data: "ImagesLike | None" = None,
        labels: LabelsLike = None,
        *,
        train_data: "LabelledLike | None" = None,
        referee: ModelLike | None = None,
        referee_data: "ImagesLike | tuple[ImagesLike, LabelsLike] | None" = None,
    ) -> Self:
        """Carry on in this process. Give again whatever `assess` was given as an object."""
        others = {"train_data": train_data, "referee": referee, "referee_data": referee_data}
        return self._resume(*split_inputs(labels, model=model, data=data, **others))


class AssessmentKeywords(RunKeywords, ModelKeywords, DataKeywords, RefereeKeywords, total=False):
    only_layers: Names
    images: int
    seconds: float
    train_data: LabelledLike
    diff: str
    note: str


def assess(
    model: ModelLike, data: ImagesLike, labels: LabelsLike = None, **options: Unpack[AssessmentKeywords]
) -> Assessment:
    """Check a model's health, audit it, measure its scorecard and survey its weaknesses, as one run.

    Args:
        **options: as `fuzzlens assess --help` describes them. `images` is the size of the scorecard, and `seconds` the
            length of the survey.

    Example:
        >>> import fuzzlens
        >>> assessment = fuzzlens.assess("lenet1", "mnist:test", images=5, seconds=1)
        >>> assessment.scorecard.images, assessment.survey.settings.strategy.name
        (5, 'survey')
    """
    given, objects = split_inputs(labels, model=model, data=data, **options)
    return Assessment.start(AssessmentSettings.build(given), objects)


def open_assessment(run_id: str) -> Assessment:
    """A stored assessment, by its id or its name, the end of its id, or `latest`.

    Example:
        >>> import fuzzlens
        >>> made = fuzzlens.assess("lenet1", "mnist:test", images=1, seconds=1, referee="none")
        >>> fuzzlens.open_assessment("latest").id == made.id
        True
    """
    return Assessment(open_store(run_id, AssessmentStore))
