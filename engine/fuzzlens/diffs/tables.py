"""A diff's figures as rows of text, for the terminal, the page and the report to lay out alike."""

from dataclasses import dataclass

from fuzzlens.diffs import wording
from fuzzlens.diffs.comparison import CLEAN_IMAGES
from fuzzlens.diffs.results import ALL_CONDITIONS, Part, Results
from fuzzlens.settings.scorecard import SEVERITIES

_FULL_HEAT = 0.4  # the difference that gets the strongest colour


def name(results: Results, part: Part) -> str:
    """What a part's row is called: its class if it has one, and otherwise its subject."""
    if part.label is None:
        return wording.title(results, part.subject)
    return results.setup.class_name(part.label)


def columns(results: Results) -> list[str]:
    """The titles of the values that `values` gives."""
    if results.setup.is_labelled:
        return ["Old", "New", "Fixed", "Broken", "Points", "Interval"]
    return ["Differ", "Share", "Interval"]


def values(results: Results, part: Part) -> list[str]:
    change = part.change
    interval = wording.interval(results, change)
    if not results.setup.is_labelled:
        return [f"{change.broken:,}", wording.figures(results, change), interval]
    counts = [f"{change.fixed:,}", f"{change.broken:,}"]
    return [f"{change.old:.1%}", f"{change.new:.1%}", *counts, wording.points(change.difference.value), interval]


def subjects(results: Results, *, worst_first: bool = True) -> list[Part]:
    """The clean images, all conditions together, and then each condition."""
    conditions = [results.part(subject) for subject in results.comparison.conditions]
    if worst_first:
        conditions.sort(key=lambda part: part.change.difference.value)
    return [results.part(CLEAN_IMAGES), results.part(ALL_CONDITIONS), *conditions]


@dataclass(frozen=True)
class Square:
    """One cell of the heat map. `heat` is from 0 to 1, and `description` is for a tooltip or a screen reader."""

    part: Part
    text: str
    heat: float
    description: str

    @property
    def is_gain(self) -> bool:
        return self.part.change.difference.value > 0

    @property
    def is_clear(self) -> bool:
        return self.part.change.is_worse or self.part.change.is_better


def heat_map(results: Results, *, worst_first: bool = True) -> list[list[Square]]:
    """A row for each subject, which ends with the subject as a whole. A condition has its five severities before."""
    rows = []
    for whole in subjects(results, worst_first=worst_first):
        cells = [results.part(whole.subject, severity) for severity in SEVERITIES] if results.condition(whole) else []
        rows.append([_square(results, part) for part in (*cells, whole)])
    return rows


def _square(results: Results, part: Part) -> Square:
    difference = part.change.difference.value
    decimals = 0 if part.severity else 1
    text = wording.points(difference, decimals) if results.setup.is_labelled else f"{abs(difference):.{decimals}%}"
    return Square(part, text, min(1, abs(difference) / _FULL_HEAT), wording.sentence(results, part))
