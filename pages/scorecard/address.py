"""The chosen cell of a scorecard, which is kept in the URL as `cell=fog:3`."""

import streamlit as st

from fuzzlens.scorecards import sentences
from fuzzlens.scorecards.results import Cell, Results


def spelling(cell: Cell) -> str:
    return f"{cell.condition.name}:{cell.severity}"


def choose_cell(cell_spelling: str) -> None:
    st.query_params["cell"] = cell_spelling


def chosen_cell(results: Results) -> Cell:
    """The cell in the URL, or else one of the worst condition's."""
    cells = {spelling(cell): cell for cell in results.cells}
    asked = st.query_params.get("cell")
    if asked in cells:
        return cells[asked]
    lowest = next(iter(results.means))
    return sentences.telling_cell(results, lowest)
