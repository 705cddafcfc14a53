"""A scorecard in words: the worst conditions, from what severity, for which classes, and what is doubtful.

A difference is stated only where two intervals are apart. With labels, a figure is an accuracy. Without, it is how
often the answer changes, which is the complement.
"""

from collections.abc import Sequence

from fuzzlens.scorecards.entries import TrafficShare
from fuzzlens.scorecards.results import Cell, ClassResult, ScorecardResults, suffering_classes
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.scorecards.worst_case import WorstCase
from fuzzlens.stats.intervals import Estimate, percent, with_interval
from fuzzlens.sweep.store import CLEAN, SweepSetup
from fuzzlens.text import listed, plural

_FEW_IMAGES = 30


MIDDLE_SEVERITY = 3
_NAMED_CLASSES = 3
_USUAL_WORST = 3
_WORST_COUNTS = (_USUAL_WORST, 2, 4, 1)  # how many conditions may be named as the worst, in order of preference


def opening(results: ScorecardResults) -> list[str]:
    harmful = harmful_conditions(results)
    if not harmful:
        return _nothing_clear(results)
    worst = _clearly_worst(results, harmful)
    if worst:
        first = _worst_sentence(results, worst)
    else:
        worst = harmful[:_USUAL_WORST]
        first = _undecided_sentence(results, worst, len(harmful))
    return [first, _severity_sentence(results, worst), _class_sentence(results, worst[0])]


def rough_ranking(results: ScorecardResults) -> str:
    """The conditions that do worst so far. Unlike `opening`, it names them before their intervals are apart."""
    worst = list(results.means)[:_USUAL_WORST]
    images = plural(results.images, "image")
    return f"A rough first look, at {images}: it does worst under {_with_means(results, worst)}."


def overall(results: ScorecardResults, traffic: Sequence[TrafficShare]) -> list[str]:
    """A sentence for each single figure that there is: the accuracy in the user's traffic, and mCE."""
    found = []
    if traffic:
        found.append(traffic_sentence(results, traffic))
    if mce := results.mce:
        found.append(
            f"mCE is {mce.value:.1f} ({mce.low:.1f}–{mce.high:.1f}), where AlexNet has 100 and lower is better."
        )
    return found


def traffic_sentence(results: ScorecardResults, traffic: Sequence[TrafficShare]) -> str:
    expected = with_interval(shown(results.setup, results.expected(traffic)))
    if results.setup.is_labelled:
        return f"In your traffic, the expected accuracy is {expected}."
    return f"In your traffic, the answer is expected to change for {expected} of the images."


def telling_cell(results: ScorecardResults, condition: str) -> Cell:
    """The cell that shows best what a condition does: the harmful one that is nearest to the middle severity."""
    cells = _harmful_cells(results, condition) or results.rows[condition]
    return _from_the_middle(cells)[0]


def _from_the_middle(cells: list[Cell]) -> list[Cell]:
    # The mildest severity may harm too few images to tell the classes apart, and the harshest all of them.
    return sorted(cells, key=lambda cell: abs(cell.severity - MIDDLE_SEVERITY))


def harmful_conditions(results: ScorecardResults) -> list[str]:
    """The conditions that clearly lower the accuracy at some severity, the worst first."""
    return [name for name in results.means if _harmful_cells(results, name)]


def _harmful_cells(results: ScorecardResults, condition: str) -> list[Cell]:
    return [cell for cell in results.rows[condition] if cell.is_harmful]


def _clearly_worst(results: ScorecardResults, harmful: list[str]) -> list[str]:
    """A few conditions that are all clearly worse than every other one, or none if there is no such gap."""
    means = results.means
    for count in _WORST_COUNTS:
        worst = harmful[:count]
        others = [name for name in means if name not in worst]
        if len(worst) > 1 and not others:
            continue  # to call them all the worst would say nothing
        if all(means[name].is_below(means[other]) for name in worst for other in others):
            return worst
    return []


def _figure(setup: SweepSetup, accuracy: Estimate) -> str:
    return percent(shown(setup, accuracy))


def _with_means(results: ScorecardResults, names: list[str]) -> str:
    setup = results.setup
    items = [f"{setup.condition(name).phrase} ({_figure(setup, results.means[name])})" for name in names]
    is_mean = any(setup.condition(name).is_graded for name in names)
    return f"{listed(items)}, averaged over the severities" if is_mean else listed(items)


def _clean_clause(results: ScorecardResults) -> str:
    clean = results.clean_accuracy
    balanced = f" ({clean.balanced.value:.1%} balanced over the classes)" if clean.is_unbalanced else ""
    return f"Accuracy is {clean.overall.value:.1%} on clean images{balanced}"


def _worst_sentence(results: ScorecardResults, worst: list[str]) -> str:
    most = " most" if len(results.rows) > 1 else ""
    if results.setup.is_labelled:
        return f"{_clean_clause(results)}, and falls{most} under {_with_means(results, worst)}."
    return f"The model's answer changes{most} under {_with_means(results, worst)}."


def _undecided_sentence(results: ScorecardResults, named: list[str], harmful: int) -> str:
    conditions = _with_means(results, named)
    if harmful > len(named):
        conditions = f"{harmful} conditions, among them {conditions}"
    if results.setup.is_labelled:
        start = f"{_clean_clause(results)}, and clearly lower"
    else:
        start = "The model's answer clearly changes"
    return f"{start} under {conditions}; the intervals overlap too much to say which is worst."


def _severity_sentence(results: ScorecardResults, worst: list[str]) -> str:
    setup = results.setup
    items = []
    for name in worst:
        first = _harmful_cells(results, name)[0]
        last = results.rows[name][-1]
        figures = _figure(setup, first.accuracy)
        if last is not first:
            figures += f"; {_figure(setup, last.accuracy)} at {last.severity}"
        start = f"from severity {first.severity} " if first.condition.is_graded else ""
        items.append(f"{start}under {first.condition.phrase} ({figures})")
    subject = "The fall" if setup.is_labelled else "The change"
    return f"{subject} is clear {listed(items)}."


def _class_sentence(results: ScorecardResults, condition: str) -> str:
    phrase = results.setup.condition(condition).phrase
    for cell in _from_the_middle(_harmful_cells(results, condition)):
        named = [result for result in suffering_classes(results, cell, _NAMED_CLASSES) if result.stands_out]
        if named:
            classes = listed([_class_text(results.setup, result) for result in named])
            verb = "suffers" if len(named) == 1 else "suffer"
            return f"Under {phrase}{cell.condition.at(cell.severity)}, {classes} {verb} more than the average class."
    return f"Under {phrase}, no class clearly suffers more than the others."


def _class_text(setup: SweepSetup, result: ClassResult) -> str:
    name = setup.class_name(result.label)
    if not setup.class_names:
        name = f"class {name}"
    return f"{name} ({_figure(setup, result.accuracy)}, most often taken for {setup.class_name(result.mistaken_for)})"


def _nothing_clear(results: ScorecardResults) -> list[str]:
    images = plural(min(cell.images for cell in results.cells), "image")
    if results.setup.is_labelled:
        first = f"{_clean_clause(results)}, and on {images} no condition clearly lowers it."
    else:
        first = f"On {images}, no condition clearly changes the model's answers."
    unseen_points = 100 * max(0, *(cell.clean.value - cell.accuracy.low for cell in results.cells))
    return [
        first,
        f"At no severity is a difference clear, though the intervals leave room for one of {unseen_points:.0f} points.",
        "No class is named until a condition does clear harm, and more images narrow the intervals.",
    ]


def basis(results: ScorecardResults) -> str:
    """How many images the figures rest on."""
    images = plural(results.images, "image")
    clean = results.clean_accuracy
    if clean.images == results.images:
        text = f"These figures rest on {images}."
    else:
        text = (
            f"The clean accuracy rests on {clean.basis}. The other figures rest on {results.images:,} of them, of "
            f"which {results.right(CLEAN):,} are right when clean."
        )
    if results.set_aside:
        milder = plural(len(results.set_aside), "clearly milder condition")
        text += f" For {milder}, measuring stopped after {min(cell.images for cell in results.cells):,} or more."
    return text


def measure_title(setup: SweepSetup) -> str:
    return "Accuracy" if setup.is_labelled else "Answers changed"


def shown(setup: SweepSetup, accuracy: Estimate) -> Estimate:
    """The figure that a reader is given for this accuracy."""
    return accuracy if setup.is_labelled else accuracy.complement()


def _clean_warnings(results: ScorecardResults) -> list[str]:
    clean = results.clean_accuracy
    if clean.is_guessing:
        return [
            f"The model reads only {clean.overall.value:.1%} of the clean images rightly, which is little better than "
            "guessing. Its labels or its preprocessing may be wrong: run the health check (`fuzzlens check`)."
        ]
    return [clean.missed_sentence(results.setup.class_names)] if clean.missed_classes else []


def warnings(store: ScorecardStore, *, about_clean_accuracy: bool = True) -> list[str]:
    """What is doubtful about the set-up, and about the results so far."""
    found = store.setup_warnings()
    results = ScorecardResults.read(store)
    if results is None:
        return found
    setup = results.setup
    if setup.images < _FEW_IMAGES:
        found.append(
            f"With only {plural(setup.images, 'image')} the intervals are wide. A few hundred tell conditions apart."
        )
    if setup.is_labelled and about_clean_accuracy:
        found += _clean_warnings(results)
    if results.non_finite:
        found.append(f"The model gave NaN or infinity for {plural(results.non_finite, 'picture')}, counted as wrong.")
    if worst_case := WorstCase.of(store):
        found += worst_case.warnings
    return found
