"""What an assessment shows."""

from dataclasses import replace
from functools import partial

from fuzzlens import library
from fuzzlens.assessments.next_steps import next_steps
from fuzzlens.assessments.results import AssessmentResults, position, read_assessment, warnings
from fuzzlens.assessments.store import AssessmentStore
from fuzzlens.audits.sentences import shortcut_sentence
from fuzzlens.audits.view import audit_details, patch_pictures, proof_table
from fuzzlens.campaign.measuring.view import leading_rows, why_only_examples
from fuzzlens.campaign.view import weakness_cards
from fuzzlens.diffs.view import diff_view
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
    audit = assessment.audit
    leading = [shortcut_sentence(audit, test) for test in audit.shortcuts] if audit else []
    why = [sentence for sentence in assessment.why if sentence not in leading]
    blocks: list[Block] = [proof_table(audit, test) for test in audit.shortcuts] if audit else []
    if why:
        blocks.append(Text(why, title="Why does it fail?"))
    blocks += [Text(assessment.how_often, title="How often does it fail?"), *where_it_breaks(assessment)]
    if diff := store.diff():
        blocks += _of_the_diff(diff_view(diff))
    if steps := next_steps(assessment):
        blocks.append(Steps(steps, title="What next?"))
    note = [f"Note: {' '.join(settings.note.split())}"] if settings.note.strip() else []
    return replace(
        view,
        sentences=[*leading, *note],
        blocks=blocks,
        pictures=partial(_shortcut_pictures, assessment),
        details=partial(_details, assessment),
    )


def where_it_breaks(assessment: AssessmentResults) -> list[Block]:
    """The survey's main weaknesses or, if it has none, examples."""
    title = "Where does it break?"
    survey = assessment.survey
    if survey is None:
        return [Text([assessment.where], title=title)]
    if main := leading_rows(survey.store, survey.setup):
        return [replace(main, title=title)]
    examples = weakness_cards(survey.store, survey.setup, survey.first)
    return [Text([assessment.where, why_only_examples(survey.store, survey.setup)], title=title), examples]


def _shortcut_pictures(assessment: AssessmentResults) -> list[Block]:
    audit = assessment.audit
    return [gallery for test in audit.shortcuts for gallery in patch_pictures(audit, test)] if audit else []


def _of_the_diff(diff: View) -> list[Block]:
    lines = [f"{diff.title}.", diff.headline or diff.outcome, *diff.sentences, *diff.warnings]
    return [Text(lines, title="Is the other version safer?"), *diff.blocks[:1]]


def _details(assessment: AssessmentResults) -> list[Block]:
    rows = [(_MARKS[check.status], check.name, check.value, check.detail) for check in assessment.setup.checks]
    checks = Table(("", "", "", ""), rows, text_columns=4, title="Health check")
    scorecard = assessment.scorecard
    blocks = audit_details(assessment.audit) if assessment.audit else []
    if scorecard:
        blocks += [heat_map(scorecard), *first_failures(scorecard)]
    if diff := assessment.store.diff():
        blocks += diff_view(diff).pictures()
    return [*blocks, checks]
