"""A scorecard as one HTML file, with no script and nothing to fetch. Its template is `assets/web/scorecard.html`."""

from dataclasses import dataclass
from functools import partial

from fuzzlens import library
from fuzzlens.export.templates import template
from fuzzlens.pictures import is_photograph
from fuzzlens.presentation import account, job_summary
from fuzzlens.presentation.command import to_command
from fuzzlens.runs import ScorecardStore, Store, control
from fuzzlens.scorecards import heat_map, pictures, sentences, summary, wording
from fuzzlens.scorecards.classes import ClassResult, suffering_classes
from fuzzlens.scorecards.results import Cell, Results, require_results
from fuzzlens.scorecards.worst_case import WorstCase
from fuzzlens.settings.files import to_toml
from fuzzlens.settings.scorecard import SEVERITIES

_CONDITIONS_IN_DETAIL = 4
_CLASSES = 5
_FAILURES = 6
_PICTURE_SIDE = 160


@dataclass(frozen=True)
class Detail:
    """One of the worst conditions, with the classes and the failing pictures of one of its cells."""

    cell: Cell
    classes: list[ClassResult]
    strip: pictures.Example | None
    failures: list[pictures.Example]


def report(store: ScorecardStore) -> str:
    results = require_results(store)
    setup = results.setup
    settings = store.settings
    traffic = store.traffic()
    page = template("scorecard.html", class_name=setup.class_name, picture_side=_PICTURE_SIDE)
    return page.render(
        store=store,
        setup=setup,
        results=results,
        tested=f"{library.title(settings.model)} on {library.title(settings.data)}",
        outcome=outcome(store),
        opening=sentences.opening(results),
        overall=sentences.overall(results, traffic),
        traffic=[item.spelling for item in traffic],
        notes=summary.warnings(store),
        severities=SEVERITIES,
        heat_map=heat_map.rows(results, worst_first=True),
        details=worst_in_detail(results, _CONDITIONS_IN_DETAIL),
        worst_case=WorstCase.of(store),
        account=account.sections(store.tested()),
        wording=wording,
        shown=partial(wording.shown, setup),
        is_photograph=is_photograph(setup.image_shape),
        command=None if settings.in_memory else to_command(settings),
        toml=to_toml(settings),
    )


def outcome(store: Store) -> str:
    """How far a run that counts images has come, or what became of it."""
    status = control.status(store)
    if status.state.active:
        return job_summary.progress_sentence(store.last_point(), "image")
    return job_summary.outcome_sentence(status, store.last_point(), "image")


def worst_in_detail(results: Results, count: int) -> list[Detail]:
    """The worst of the conditions that clearly do harm, up to `count` of them."""
    return [_detail(results, condition) for condition in sentences.harmful_conditions(results)[:count]]


def _detail(results: Results, condition: str) -> Detail:
    cell = sentences.telling_cell(results, condition)
    classes = suffering_classes(results, cell, _CLASSES)
    if not pictures.can_draw(results.store, condition):
        return Detail(cell, classes, strip=None, failures=[])
    strip = pictures.at_every_severity(results, condition)
    return Detail(cell, classes, strip, pictures.failures(results, cell, _FAILURES))
