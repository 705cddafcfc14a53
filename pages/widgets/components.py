"""The two views that Streamlit lacks: a chart that updates in place, and a grid of clickable pictures."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import streamlit as st

from fuzzlens.records import Finding
from pages.widgets.frame import WEB
from pages.widgets.markup import data_url


@cache
def _script(name: str) -> str:
    return (WEB / f"{name}.js").read_text(encoding="utf-8")


def _component(name: str) -> Any:
    # Outside the shadow DOM, where Plotly can place its legend and style.css applies.
    return st.components.v2.component(f"fuzzlens_{name}", js=_script(name), isolate_styles=False)


def chart(figure: dict[str, Any], *, key: str, alt: str, toolbar: bool = True) -> None:
    """Zoom and legend clicks last for as long as `key` and the layout's `uirevision` stay the same."""
    _component("chart")(key=key, data={"figure": figure, "alt": alt, "toolbar": toolbar})


def finding_grid(findings: Iterable[Finding], *, key: str, tile: int, arriving: bool = False) -> int | None:
    """Returns the id of the finding that was just clicked. `tile` is the least width in pixels."""
    tiles = [
        {
            "id": finding.id,
            "src": data_url(finding.image),
            "caption": f"{finding.label} → {finding.prediction}{' ?' if finding.verdict == 'doubtful' else ''}",
            "alt": f"Finding {finding.id}: class {finding.label} read as {finding.prediction}, {finding.verdict}",
            "verdict": finding.verdict,
        }
        for finding in findings
    ]
    data = {"tiles": tiles, "tile": tile, "arriving": arriving}
    return _component("grid")(key=key, data=data, on_opened_change=lambda: None).opened
