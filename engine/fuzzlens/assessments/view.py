"""What an assessment shows."""

from dataclasses import replace
from functools import partial

from fuzzlens import library
from fuzzlens.assessments.next_steps import next_steps
from fuzzlens.assessments.results import AssessmentResults, position, read_assessment, warnings
from fuzzlens.assessments.store import AssessmentStore
from fuzzlens.campaign.sentences import NOT_A_RATE
from fuzzlens.campaign.view import weakness_cards
from fuzzlens.runs import control
from fuzzlens.runs.progress import how_far
from fuzzlens.scorecards.view import first_failures, heat_map
from fuzzlens.views.view import Block, Steps, Table, Text, View

_WEAKNESSES = 12
_MARKS = {"good": "✓", "warning": "⚠", "fault": "⚠"}


def assessment_view(store: AssessmentStore) -> View:
    settings = store.settings
    title = f"Assessment of {library.title(store.subject)} on {library.title(settings.data)}"
    outcome = position(store)[0] if control.status(store).state.active else how_far(store)
    view = View(title, outcome, warnings=warnings(store))
    assessment = read_assessment(store, _WEAKNESSES)
    if assessment is None:
        return view
    blocks: list[Block] = [
        Text(assessment.how_often, title="How often does it fail?"),
        Text([assessment.where, NOT_A_RATE], title="Where does it break?"),
    ]
    if survey := assessment.survey:
        blocks.append(weakness_cards(survey.store, survey.setup, survey.first))
    if steps := next_steps(assessment):
        blocks.append(Steps(steps, title="What next?"))
    return replace(view, blocks=blocks, details=partial(_details, assessment))


def _details(assessment: AssessmentResults) -> list[Block]:
    rows = [(_MARKS[check.status], check.name, check.value, check.detail) for check in assessment.setup.checks]
    checks = Table(("", "", "", ""), rows, text_columns=4, title="Health check")
    scorecard = assessment.scorecard
    return [heat_map(scorecard), *first_failures(scorecard), checks] if scorecard else [checks]
