"""A scorecard's figures as text, the same in the terminal, on the page and in the report.

With labels, a figure is an accuracy. Without, it is how often the answer changes, which is the complement.
"""

from collections.abc import Sequence

from fuzzlens.runs.scorecards import ScorecardSetup
from fuzzlens.scorecards.intervals import Estimate

_NARROW = 0.05  # an interval that is wider than this leaves the tenths of a percent meaningless


def measure_title(setup: ScorecardSetup) -> str:
    return "Accuracy" if setup.is_labelled else "Answers changed"


def shown(setup: ScorecardSetup, accuracy: Estimate) -> Estimate:
    """The figure that a reader is given for this accuracy."""
    return accuracy if setup.is_labelled else accuracy.complement()


def percent(estimate: Estimate) -> str:
    """The value alone, as in `86.2%`."""
    return f"{estimate.value:.{_decimals(estimate)}%}"


def interval(estimate: Estimate) -> str:
    """The interval alone, as in `84.0–88.1%`."""
    decimals = _decimals(estimate)
    return f"{100 * estimate.low:.{decimals}f}–{estimate.high:.{decimals}%}"


def with_interval(estimate: Estimate) -> str:
    return f"{percent(estimate)} ({interval(estimate)})"


def mce_text(mce: Estimate) -> str:
    return f"{mce.value:.1f} ({mce.low:.1f}–{mce.high:.1f})"


def _decimals(estimate: Estimate) -> int:
    return 1 if estimate.high - estimate.low < _NARROW else 0


def listed(items: Sequence[str]) -> str:
    """The items as in `a, b and c`."""
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} and {items[-1]}"
