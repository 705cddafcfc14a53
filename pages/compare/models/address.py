"""The chosen part of a diff, which is kept in the URL as `cell=fog:3`, or as `cell=fog&class=7`."""

import streamlit as st

from fuzzlens.diffs import pictures
from fuzzlens.diffs.results import Part, Results

_CLASS_MARK = "/"  # joins the two in what a button sends


def spelling(part: Part) -> str:
    return part.address if part.label is None else f"{part.address}{_CLASS_MARK}{part.label}"


def choose_part(part_spelling: str) -> None:
    cell, _, label = part_spelling.partition(_CLASS_MARK)
    st.query_params["cell"] = cell
    if label:
        st.query_params["class"] = label
    else:
        st.query_params.pop("class", None)


def chosen_part(results: Results) -> Part:
    """The part in the URL, or else the one that explains the verdict best."""
    asked = st.query_params.get("cell", "")
    if label := st.query_params.get("class"):
        asked += f"{_CLASS_MARK}{label}"
    matches = (part for part in results.parts.values() if spelling(part) == asked)
    return next(matches, None) or pictures.first_to_show(results)
