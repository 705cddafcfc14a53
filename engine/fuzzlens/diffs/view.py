"""What a diff shows. A part's pick is `fog`, `fog:3`, or `fog/7` for one class."""

from dataclasses import replace
from functools import partial

from fuzzlens import library
from fuzzlens.diffs import pictures, sentences
from fuzzlens.diffs.results import ALL_CONDITIONS, DiffResults, Part
from fuzzlens.diffs.store import DiffStore
from fuzzlens.runs.progress import how_far
from fuzzlens.stats.paired import Verdict, points
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.views.view import Answer, Block, Example, Gallery, HeatMap, Picture, Table, TableCell, Tone, View

CLASS_MARK = "/"
_CLASSES = 12
_PARTS_IN_DETAIL = 3
_EXAMPLES = 8
_FULL_HEAT = 0.4  # the difference that gets the strongest colour
_TONES: dict[Verdict, Tone] = {Verdict.BETTER: "good", Verdict.WORSE: "bad", Verdict.MIXED: "mixed"}


def diff_view(store: DiffStore) -> View:
    view = View(store.settings.title, how_far(store), warnings=sentences.warnings(store))
    results = DiffResults.read(store)
    if results is None:
        return view
    setup = results.setup
    conditions = _table(results, "Condition", results.subjects())
    classes = class_table(results, ALL_CONDITIONS)
    caption = f"{sentences.basis(results)} With a chance of 98%, all intervals hold at once."
    of_classes = "Each class, on its clean images and all their copies" if setup.conditions else "Each class"
    return replace(
        view,
        title=f"Diff of {setup.old_title} and {setup.new_title} on {library.title(store.settings.data)}",
        headline=sentences.headline(results),
        tone=_TONES.get(results.verdict, "neutral"),
        sentences=sentences.reasons(results),
        blocks=[
            replace(conditions, title="Each condition, the worst first" if setup.conditions else "", caption=caption),
            replace(
                classes,
                header=("Class", *classes.header[1:]),
                title=of_classes,
            ),
        ],
        pictures=partial(_pictures, results),
        details=partial(_details, results),
    )


def _pictures(results: DiffResults) -> list[Block]:
    first = examples(results, pictures.first_to_show(results))
    return [first, heat_map(results)] if results.setup.conditions else [first]


def pick_of(part: Part) -> str:
    return part.address if part.label is None else f"{part.address}{CLASS_MARK}{part.label}"


def heat_map(results: DiffResults, *, worst_first: bool = True) -> HeatMap:
    """A row for each subject, which ends with the subject as a whole. A condition has its five severities before."""
    rows = []
    for whole in results.subjects(worst_first=worst_first):
        squares = [TableCell("")] * len(SEVERITIES)
        if (condition := results.condition(whole)) and condition.is_graded:
            squares = [_square(results, results.part(whole.subject, severity)) for severity in SEVERITIES]
        rows.append([TableCell(sentences.name(results, whole)), *squares, _square(results, whole)])
    title, meaning = "Answers that differ", "the share of the answers that differ"
    if results.setup.is_labelled:
        title, meaning = "Points of accuracy", "the new model's accuracy less the old one's"
    caption = (
        f"Each figure is {meaning}. It is bold if it is clear, after allowing for all the comparisons that are made."
    )
    return HeatMap(("Severity", *map(str, SEVERITIES), "All"), rows, title=f"{title} at each severity", caption=caption)


def _square(results: DiffResults, part: Part) -> TableCell:
    change = part.change
    difference = change.difference.value
    decimals = 0 if part.severity else 1
    return TableCell(
        text=points(difference, decimals) if results.setup.is_labelled else f"{abs(difference):.{decimals}%}",
        heat=max(-1, min(1, difference / _FULL_HEAT)),
        is_bold=change.is_worse or change.is_better,
        description=sentences.sentence(results, part),
        pick=pick_of(part),
    )


def class_table(results: DiffResults, subject: str) -> Table:
    """The classes under a subject that fall furthest."""
    classes = results.classes(subject)
    table = _table(results, f"Class, {sentences.place(results, results.part(subject))}", classes[:_CLASSES])
    if len(classes) <= _CLASSES:
        return table
    return replace(
        table, caption=f"These are the {_CLASSES} that fall furthest. The CSV has all {len(classes):,} classes."
    )


def _table(results: DiffResults, heading: str, parts: list[Part]) -> Table:
    is_labelled = results.setup.is_labelled
    rows: list[list[str | TableCell]] = []
    for part in parts:
        change = part.change
        figures = [f"{change.broken:,}", sentences.figures(results, change)]
        if is_labelled:
            accuracies = [f"{change.old:.1%}", f"{change.new:.1%}"]
            figures = [*accuracies, f"{change.fixed:,}", f"{change.broken:,}", points(change.difference.value)]
        judgement = sentences.judgement(results, part)
        name = TableCell(sentences.name(results, part), is_bold=bool(judgement), pick=pick_of(part))
        rows.append([name, *figures, sentences.interval(results, change), judgement])
    titles = ("Old", "New", "Fixed", "Broken", "Points") if is_labelled else ("Differ", "Share")
    return Table((heading, *titles, "Interval", "Clearly"), rows)


def examples(results: DiffResults, part: Part, limit: int = _EXAMPLES, *, fixed: bool = False) -> Gallery:
    """What the new model broke or `fixed` in a part: each original over its label, and the input over both answers."""
    pairs = []
    for example in pictures.examples(results, part, limit, fixed=fixed):
        expected = example.label or example.old
        label = [Answer(f"label: {example.label}")] if example.label else []
        answers = [
            Answer(f"{model}: {answer}", answer != expected)
            for model, answer in (("old", example.old), ("new", example.new))
        ]
        heading = f"Image {example.row:,}"
        if example.severity:
            changed = Picture(
                example.image, results.setup.condition(example.condition).label(example.severity), answers
            )
            pairs.append(Example([Picture(example.clean_image, heading, label), changed]))
        else:
            pairs.append(Example([Picture(example.image, heading, [*label, *answers])]))
    verb = "Fixed" if fixed else "Broken" if results.setup.is_labelled else "Different answers"
    return Gallery(pairs, title=f"{verb} {sentences.place(results, part)}", caption=sentences.sentence(results, part))


def _details(results: DiffResults) -> list[Block]:
    """The next losses after the one that the pictures show, and the largest gain."""
    galleries = [examples(results, part) for part in results.losses[1:_PARTS_IN_DETAIL]]
    galleries += [examples(results, part, fixed=True) for part in results.gains[:1]]
    return [gallery for gallery in galleries if gallery.examples]
