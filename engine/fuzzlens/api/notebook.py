"""How results show themselves in a notebook: sentences, pictures and a table, as HTML that needs no script."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fuzzlens.diffs import pictures as diff_pictures
from fuzzlens.diffs import results as diff_results
from fuzzlens.diffs import summary as diff_summary
from fuzzlens.diffs import wording as diff_wording
from fuzzlens.export.templates import template
from fuzzlens.pictures import is_photograph
from fuzzlens.presentation import advice, ranking, sentences
from fuzzlens.runs import CampaignStore, DiffStore, ScorecardStore, control, weakness_groups
from fuzzlens.scorecards import heat_map, pictures, summary, wording
from fuzzlens.scorecards import sentences as scorecard_sentences
from fuzzlens.scorecards.results import require_results
from fuzzlens.settings.scorecard import SEVERITIES
from fuzzlens.text import plural, printable

_EXAMPLES = 6
_PICTURE_SIDE = 160
_ORANGE = (230, 120, 30)
_BLUE = (60, 140, 230)
_STRONGEST_SHADE = 0.7
_LARGEST_CHANGE = 0.3  # of accuracy, at which a diff's cell has the strongest shade


@dataclass(frozen=True)
class Example:
    """Some uint8 `[H, W, C]` pictures that belong together, by their captions, and what they show."""

    pictures: dict[str, np.ndarray]
    title: str = ""
    text: str = ""

    @property
    def is_smooth(self) -> bool:
        return any(is_photograph(picture.shape) for picture in self.pictures.values())


@dataclass(frozen=True)
class TableCell:
    """`shade` runs from −1, the most orange, to 1, the most blue."""

    text: str
    shade: float = 0

    @property
    def colour(self) -> str:
        red, green, blue = _ORANGE if self.shade < 0 else _BLUE
        return f"rgba({red},{green},{blue},{_STRONGEST_SHADE * min(1, abs(self.shade)):.2f})"


@dataclass(frozen=True)
class View:
    """All that one object shows. Any part may be empty. The template escapes every text."""

    title: str
    sentences: Sequence[str] = ()
    warnings: Sequence[str] = ()
    examples: Sequence[Example] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[TableCell]] = field(default_factory=list)
    footnote: str = ""

    def html(self) -> str:
        return printable(template("notebook.html", class_name=str, picture_side=_PICTURE_SIDE).render(view=self))


def of_campaign(store: CampaignStore) -> View:
    setup = store.setup()
    weaknesses = len(weakness_groups.discoveries(store))
    outcome = sentences.outcome_sentence(control.status(store), store.progress(), setup, weaknesses)
    described = ranking.of_campaign(store, setup, limit=_EXAMPLES) if setup else []
    examples = []
    for weakness in described:
        seed_and_mildest = list(ranking.pictures(store, weakness).items())[:2]
        examples.append(Example(dict(seed_and_mildest), weakness.title, weakness.sentence))
    title = f"{store.settings.title} {store.id}"
    return View(title, [outcome], advice.warnings(store), examples, footnote=sentences.NOT_A_RATE)


def of_scorecard(store: ScorecardStore) -> View:
    results = require_results(store)
    setup = results.setup
    squares = heat_map.rows(results, worst_first=True)
    examples = []
    for row in squares[:_EXAMPLES]:
        cell = scorecard_sentences.telling_cell(results, row[0].cell.condition.name)
        failures = pictures.failures(results, cell, 1) if pictures.can_draw(store, cell.condition.name) else []
        for failure in failures:
            (changed,) = failure.changed
            shown = {
                setup.class_name(failure.label): failure.clean.image,
                f"→ {setup.class_name(changed.prediction)}": changed.image,
            }
            examples.append(Example(shown, f"{cell.condition.title} {cell.severity}"))
    return View(
        title=f"{store.settings.title} {store.id}",
        sentences=scorecard_sentences.opening(results),
        warnings=summary.warnings(store),
        examples=examples,
        header=(f"{wording.measure_title(setup)} at severity", *map(str, SEVERITIES)),
        rows=[
            [TableCell(row[0].cell.condition.title), *(TableCell(square.text, -square.heat) for square in row)]
            for row in squares
        ],
        footnote=f"On {plural(results.images, 'image')}. The attribute cells has the intervals.",
    )


def of_diff(store: DiffStore) -> View:
    results = diff_results.require_results(store)
    examples = []
    for broken in diff_pictures.examples(results, diff_pictures.first_to_show(results), _EXAMPLES):
        shown = {f"label: {broken.label}" if broken.label else "clean": broken.clean_image, "changed": broken.image}
        answers = f"The old model says {broken.old}, and the new one {broken.new}."
        examples.append(Example(shown, f"Broken: {diff_pictures.caption(results, broken)}", answers))
    rows = []
    for condition in results.setup.conditions:
        changes = [results.part(condition.name, severity).change for severity in SEVERITIES]
        cells = []
        for change in changes:
            mark = " ●" if change.is_better or change.is_worse else ""
            value = change.difference.value
            cells.append(TableCell(f"{100 * value:+.1f}{mark}".replace("-", "−"), value / _LARGEST_CHANGE))
        rows.append([TableCell(condition.title), *cells])
    return View(
        title=f"{store.settings.title} {store.id}",
        sentences=[diff_wording.headline(results), *diff_wording.reasons(results)],
        warnings=diff_summary.warnings(store),
        examples=examples,
        header=("New − old at severity", *map(str, SEVERITIES)),
        rows=rows,
        footnote=f"In points, on {plural(results.images, 'image')}. ● marks a clear difference.",
    )
