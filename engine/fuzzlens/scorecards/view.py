"""What a scorecard shows. A cell's pick is its condition and severity, as in `fog:3`."""

from dataclasses import replace
from functools import partial
from typing import Any

from fuzzlens import library
from fuzzlens.pictures import from_data_url
from fuzzlens.runs.progress import how_far
from fuzzlens.scorecards import pictures, sentences
from fuzzlens.scorecards.pictures import ReadImage, ScorecardExample
from fuzzlens.scorecards.results import Cell, ScorecardResults, suffering_classes
from fuzzlens.scorecards.sentences import measure_title, shown
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.scorecards.worst_case import WorstCase, eps_text
from fuzzlens.settings.mutators import MUTATOR_GROUPS
from fuzzlens.stats.intervals import Estimate, interval, percent, with_interval
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.sweep.store import SweepSetup, SweptCondition, can_draw
from fuzzlens.text import plural
from fuzzlens.views.view import Answer, Block, Example, Gallery, HeatMap, Picture, Table, TableCell, Text, View

_CONDITIONS_IN_PICTURES = 4
_CLASSES = 5
_CLEAN_CLASSES = 12
_FAILURES = 8


def scorecard_view(store: ScorecardStore) -> View:
    settings = store.settings
    title = f"Scorecard of {library.title(store.subject)} on {library.title(settings.data)}"
    view = View(title, how_far(store), warnings=sentences.warnings(store))
    results = ScorecardResults.read(store)
    if results is None:
        return view
    worst_case = WorstCase.of(store)
    return replace(
        view,
        sentences=[*sentences.opening(results), *sentences.overall(results, store.traffic())],
        blocks=[heat_map(results), *([worst_case_table(worst_case)] if worst_case else [])],
        pictures=partial(first_failures, results),
        details=partial(_details, results),
    )


def pick_of(cell: Cell) -> str:
    return f"{cell.condition.name}:{cell.severity}"


def heat_map(results: ScorecardResults, *, worst_first: bool = True) -> HeatMap:
    """A row for each condition, by family unless `worst_first`. The colour is the share of accuracy lost."""
    setup = results.setup

    def square(accuracy: Estimate, clean: float, where: str, **more: Any) -> TableCell:
        figure = shown(setup, accuracy)
        loss = max(0, 1 - accuracy.value / clean) if clean else 0
        return TableCell(
            percent(figure), -loss, interval=figure, description=f"{where}: {with_interval(figure)}", **more
        )

    names = (
        list(results.means) if worst_first else sorted(results.rows, key=lambda name: _family(setup.condition(name)))
    )
    rows = []
    for name in names:
        title = setup.condition(name).title
        clean = results.rows[name][0].clean.value
        squares = [
            square(
                cell.accuracy,
                clean,
                f"{title}, severity {cell.severity} ({cell.strength})" if cell.condition.is_graded else title,
                is_bold=cell.is_harmful,
                pick=pick_of(cell),
            )
            for cell in results.rows[name]
        ]
        if setup.condition(name).is_graded:
            squares.append(square(results.means[name], clean, f"{title}, over all severities"))
        rows.append([TableCell(title), *[TableCell("")] * (len(SEVERITIES) + 1 - len(squares)), *squares])
    caption = (
        f"{sentences.basis(results)} Each cell has its 95% interval, and is marked if it is clearly worse than the "
        "same images when clean."
    )
    header = ("Severity", *map(str, SEVERITIES), "Mean")
    return HeatMap(header, rows, title=f"{measure_title(setup)} under each condition", caption=caption)


def _family(condition: SweptCondition) -> int:
    return MUTATOR_GROUPS.index(condition.group) if condition.group in MUTATOR_GROUPS else len(MUTATOR_GROUPS)


def class_table(results: ScorecardResults, cell: Cell) -> Table:
    """The classes that lose most in a cell. A sample gets counts, since its clean shares are not the classes' own."""
    setup = results.setup
    is_sample = cell.images < results.clean_accuracy.images
    rows: list[list[str | TableCell]] = []
    for result in suffering_classes(results, cell, _CLASSES):
        figure = shown(setup, result.accuracy)
        before = f"{result.clean.value:.0%} → " if setup.is_labelled else ""
        text = f"{result.right_when_clean:,} → {result.right:,} right" if is_sample else f"{before}{figure.value:.0%}"
        rows.append(
            [
                TableCell(setup.class_name(result.label), is_bold=result.stands_out),
                f"{result.images:,}",
                TableCell(text, description=f"95% interval: {interval(figure)}"),
                f"{setup.class_name(result.mistaken_for)} (×{result.mistaken:,})",
            ]
        )
    header = ("Worst hit", "Images", "Clean → here" if setup.is_labelled else "Changed", "Turns into")
    return Table(header, rows, caption="Only a class in bold clearly suffers more than the average class.")


def clean_table(results: ScorecardResults) -> Table:
    """The clean accuracy of the classes that have the lowest."""
    clean = results.clean_accuracy
    rows = [
        (results.setup.class_name(label), f"{clean.images_by_class[label]:,}", with_interval(clean.of_class(label)))
        for label in clean.labels[:_CLEAN_CLASSES]
    ]
    caption = f"Balanced over all {plural(len(clean.labels), 'class')}, it is {clean.balanced.value:.1%}."
    return Table(("Class", "Images", "Accuracy"), rows, title="Clean accuracy, the lowest first", caption=caption)


def _picture(setup: SweepSetup, example: ScorecardExample, read: ReadImage, heading: str, pick: str = "") -> Picture:
    answer = Answer(setup.class_name(read.prediction), is_wrong=read.prediction != example.label)
    return Picture(read.image, heading, [answer], pick)


def severity_strip(results: ScorecardResults, condition: str, position: int = 0, clean: str = "Clean") -> Gallery:
    """One image under the heading `clean`, whose pick is `next`, and then at every severity."""
    example = pictures.at_every_severity(results, condition, position)
    strip = [_picture(results.setup, example, example.clean, clean, "next")]
    for cell, read in zip(results.rows[condition], example.changed, strict=True):
        heading = f"{cell.severity}: {cell.strength}" if cell.condition.is_graded else cell.condition.title
        strip.append(_picture(results.setup, example, read, heading, pick_of(cell)))
    return Gallery([Example(strip)], "strip" if results.setup.condition(condition).is_graded else "tiles")


def failures(results: ScorecardResults, cell: Cell, limit: int = _FAILURES, label: int | None = None) -> Gallery:
    """The first images that a cell breaks, each beside its original."""
    examples = []
    for example in pictures.failures(results, cell, limit, label):
        clean = _picture(results.setup, example, example.clean, f"Image {example.row:,}")
        changed = _picture(results.setup, example, example.changed[0], cell.condition.label(cell.severity))
        examples.append(Example([clean, changed]))
    return Gallery(examples)


def _worst_cells(results: ScorecardResults) -> list[Cell]:
    worst = sentences.harmful_conditions(results)[:_CONDITIONS_IN_PICTURES]
    return [sentences.telling_cell(results, condition) for condition in worst]


def first_failures(results: ScorecardResults) -> list[Block]:
    """A failure under each of the worst conditions."""
    cells = [cell for cell in _worst_cells(results) if can_draw(results.store, cell.condition.name)]
    return [Gallery([example for cell in cells for example in failures(results, cell, 1).examples])]


def _details(results: ScorecardResults) -> list[Block]:
    blocks: list[Block] = [clean_table(results)] if results.setup.is_labelled else []
    for cell in _worst_cells(results):
        blocks.append(replace(class_table(results, cell), title=cell_title(results, cell)))
        if can_draw(results.store, cell.condition.name):
            blocks += [severity_strip(results, cell.condition.name), failures(results, cell)]
    if (worst_case := WorstCase.of(results.store)) and worst_case.log.examples:
        blocks.append(worst_case_pictures(worst_case, results.setup))
    if traffic := results.store.traffic():
        entries = [item.spelling for item in traffic]
        blocks.append(Text(entries, title="Your traffic", caption="Its other images are clean."))
    return blocks


def cell_title(results: ScorecardResults, cell: Cell) -> str:
    figure = with_interval(shown(results.setup, cell.accuracy))
    return f"{cell.condition.title}{cell.condition.at(cell.severity)}: {figure}"


def worst_case_pictures(worst_case: WorstCase, setup: SweepSetup) -> Gallery:
    examples = []
    for kept in worst_case.log.examples:
        label, answer = Answer(setup.class_name(kept["label"])), Answer(setup.class_name(kept["prediction"]), True)
        clean = Picture(from_data_url(kept["clean"]), f"Image {kept['row']:,}", [label])
        changed = Picture(from_data_url(kept["changed"]), f"ε {eps_text(kept['eps'])}", [answer])
        examples.append(Example([clean, changed]))
    return Gallery(examples, title="The first images that the attacks broke")


def worst_case_table(worst_case: WorstCase) -> Table:
    rows = [
        (eps_text(eps), f"{accuracy.value:.1%}", f"{accuracy.low:.1%}–{accuracy.high:.1%}")
        for eps, accuracy in worst_case.curve.items()
        if eps or worst_case.log.done >= worst_case.clean_images  # or 0 would give a second clean accuracy
    ]
    return Table(("ε", worst_case.measure, "95% interval"), rows, title="Worst case", caption=worst_case.method)
