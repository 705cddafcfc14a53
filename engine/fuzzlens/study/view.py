"""What a study shows outside its page, which lets one choose among all the measures."""

from dataclasses import replace

from fuzzlens.runs.progress import how_far
from fuzzlens.study.analysis import Analysis, Study
from fuzzlens.study.heat_map import heat_map
from fuzzlens.study.measures import MEASURES, estimate_text
from fuzzlens.study.settings import Arm
from fuzzlens.study.store import StudyStore
from fuzzlens.study.verdicts import verdicts
from fuzzlens.views.view import Block, Table, Text, View

_SHOWN_MEASURES = ("confirmed", "coverage")


def study_outline(store: StudyStore) -> View:
    """The view without its tables, which take a while to work out."""
    return View(store.settings.title, how_far(store), warnings=store.setup_warnings())


def study_view(store: StudyStore) -> View:
    if unknown := store.settings.unknown_components:
        sentence = f"Its tables need the {' and the '.join(unknown)}, which this process lacks. Export it as CSV."
        return replace(study_outline(store), sentences=[sentence])
    study = Study.of(store)
    blocks: list[Block] = []
    for key in dict.fromkeys([next(iter(study.measures)), *_SHOWN_MEASURES]) if study.results else ():
        analysis = Analysis(study, MEASURES[key])
        title = f"{analysis.title}, mean ± 95% interval, and the test against the same strategy without coverage"
        blocks.append(Table(*_grid(analysis), text_columns=2, title=title))
        blocks.append(Text([f"{strategy}. {' '.join(lines)}" for strategy, lines in verdicts(analysis).items()]))
    first = Analysis(study, next(iter(study.measures.values())))
    return replace(study_outline(store), blocks=blocks, pictures=lambda: [heat_map(first)])


def _grid(analysis: Analysis) -> tuple[list[str], list[list[str]]]:
    """A header, and a row per arm with its test against its baseline.

    Under a measure that is by criterion, a baseline has a row for each criterion.
    """
    rows = []
    for arm in analysis.study.settings.arms:
        if analysis.measure.by_criterion and arm.guide is None:
            rows += [_grid_row(analysis, arm, criterion) for criterion in analysis.criteria]
        else:
            rows.append(_grid_row(analysis, arm, arm.guide))
    return ["strategy", "criterion", "value", "A12", "corrected p"], rows


def _grid_row(analysis: Analysis, arm: Arm, criterion: str | None) -> list[str]:
    estimate = estimate_text(analysis.estimate(arm, criterion))
    value = f"{estimate} {analysis.measure.unit(criterion)}".strip()
    comparison = analysis.against("baseline", arm)
    effect = f"{comparison.effect:.2f}" if comparison else ""
    corrected_p = f"{comparison.corrected_p:.2g}" if comparison else ""
    return [Arm(arm.strategy).label, criterion or "", value, effect, corrected_p]
