"""What a scorecard's heat map shows, for the page and the report to draw alike."""

from dataclasses import dataclass

from fuzzlens.scorecards import wording
from fuzzlens.scorecards.intervals import Estimate
from fuzzlens.scorecards.results import Cell, Results
from fuzzlens.settings.mutators import MUTATOR_GROUPS


@dataclass(frozen=True)
class Square:
    """One cell of the heat map.

    Attributes:
        figure: the accuracy or, without labels, the share of the answers that changed.
        heat: the share of the clean accuracy that is lost, from 0 to 1.
    """

    cell: Cell
    figure: Estimate
    heat: float

    @property
    def text(self) -> str:
        return wording.percent(self.figure)

    @property
    def description(self) -> str:
        """The cell and its figure in full, for a tooltip or a screen reader."""
        where = f"{self.cell.condition.title}, severity {self.cell.severity} ({self.cell.strength})"
        return f"{where}: {wording.with_interval(self.figure)}"


def rows(results: Results, *, worst_first: bool = False) -> list[list[Square]]:
    """A row for each condition, by family unless `worst_first`."""
    if worst_first:
        names = list(results.means)
    else:
        names = sorted(results.rows, key=lambda name: _family_position(results.setup.condition(name).group))
    return [[_square(results, cell) for cell in results.rows[name]] for name in names]


def _family_position(group: str) -> int:
    return MUTATOR_GROUPS.index(group) if group in MUTATOR_GROUPS else len(MUTATOR_GROUPS)


def _square(results: Results, cell: Cell) -> Square:
    clean = results.clean.value
    heat = max(0, 1 - cell.accuracy.value / clean) if clean else 0
    return Square(cell, wording.shown(results.setup, cell.accuracy), heat)
