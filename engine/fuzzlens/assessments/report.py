"""An assessment as one HTML file, with no script and nothing to fetch. Its template is `assets/web/assessment.html`."""

from pathlib import Path

from fuzzlens import library
from fuzzlens.assessments import results
from fuzzlens.assessments.next_steps import next_steps
from fuzzlens.errors import RunError
from fuzzlens.export import export_as
from fuzzlens.export.templates import template
from fuzzlens.pictures import is_photograph
from fuzzlens.presentation import account, ranking
from fuzzlens.presentation.command import to_command
from fuzzlens.presentation.sentences import NOT_A_RATE, state_sentence
from fuzzlens.runs import AssessmentStore, control
from fuzzlens.scorecards import heat_map, wording
from fuzzlens.scorecards.report import worst_in_detail
from fuzzlens.settings.files import to_toml
from fuzzlens.settings.scorecard import SEVERITIES
from fuzzlens.text import printable

_WEAKNESSES = 12
_CONDITIONS_IN_PICTURES = 3
_PICTURE_SIDE = 160


def to_html(store: AssessmentStore) -> bytes:
    assessment = results.read_assessment(store, _WEAKNESSES)
    part = assessment and (assessment.scorecard or assessment.survey)
    if not assessment or not part:
        raise RunError(f"Assessment {store.id} has no scorecard and no survey to report on. Resume it, or start anew.")
    scorecard = assessment.scorecard
    survey = assessment.survey
    settings = store.settings
    page = template("assessment.html", class_name=part.setup.class_name, picture_side=_PICTURE_SIDE)
    html = page.render(
        store=store,
        setup=part.setup,
        assessment=assessment,
        tested=f"{library.title(settings.model)} on {library.title(settings.data)}",
        outcome=state_sentence(control.status(store)) or "It is still at work, so these are its results so far.",
        notes=results.warnings(store),
        steps=next_steps(assessment),
        severities=SEVERITIES,
        heat_map=heat_map.rows(scorecard, worst_first=True) if scorecard else [],
        details=worst_in_detail(scorecard, _CONDITIONS_IN_PICTURES) if scorecard else [],
        wording=wording,
        weaknesses=[(item, ranking.pictures(survey.store, item)) for item in survey.first] if survey else [],
        ranking=ranking.RANKING,
        not_a_rate=NOT_A_RATE,
        # The survey's account also describes the referee that it learnt.
        account=account.sections((survey.store if survey else store).tested()),
        is_photograph=is_photograph(part.setup.image_shape),
        command=to_command(settings),
        toml=to_toml(settings),
    )
    return printable(html).encode()


def export(store: AssessmentStore, path: Path) -> None:
    export_as(store, path, {".html": to_html})
