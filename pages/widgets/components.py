"""The two views that Streamlit lacks: a chart that updates in place, and a grid of clickable pictures."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import streamlit as st

from fuzzlens.records import Finding, Setup
from pages.widgets.frame import WEB, as_text
from pages.widgets.markup import answer_caption, data_url, is_photograph
from pages.widgets.runs import short


@cache
def _script(name: str) -> str:
    return (WEB / f"{name}.js").read_text(encoding="utf-8")


def _component(name: str) -> Any:
    # Outside the shadow DOM, where Plotly can place its legend and style.css applies.
    return st.components.v2.component(f"fuzzlens_{name}", js=_script(name), isolate_styles=False)


def chart(figure: dict[str, Any], *, key: str, alt: str, toolbar: bool = True) -> None:
    """Zoom and legend clicks last for as long as `key` and the layout's `uirevision` stay the same."""
    _component("chart")(key=key, data={"figure": figure, "alt": alt, "toolbar": toolbar})


def caption_key(setup: Setup) -> str:
    peers = f"; below, the answers of {as_text(', '.join(map(short, setup.peers)))}" if setup.peers else ""
    return f"Captions read true → predicted{peers}."


def finding_grid(
    findings: Iterable[Finding], setup: Setup, *, key: str, tile: int, arriving: bool = False
) -> int | None:
    """Returns the id of the finding that was just clicked. `tile` is the least width in pixels."""
    photographs = is_photograph(setup.image_shape)
    tiles = [
        {
            "id": finding.id,
            "src": data_url(finding.image, 160),
            "caption": _caption(finding, setup),
            "alt": _description(finding, setup),
            "verdict": finding.verdict,
        }
        for finding in findings
    ]
    width = round(tile * 1.2) if setup.class_names or photographs else tile
    data = {"tiles": tiles, "tile": width, "arriving": arriving, "smooth": photographs}
    return _component("grid")(key=key, data=data, on_opened_change=lambda: None).opened


def _description(finding: Finding, setup: Setup) -> str:
    name, answers = setup.class_name, zip(setup.peers, finding.peer_predictions, strict=True)
    peers = "".join(f"; {short(peer)} says {name(answer)}" for peer, answer in answers)
    return f"Finding {finding.id}: {name(finding.label)} read as {name(finding.prediction)}, {finding.verdict}{peers}"


def _caption(finding: Finding, setup: Setup) -> str:
    own = answer_caption(finding.label, finding.prediction, setup.class_names)
    own = f"? {own}" if finding.verdict == "doubtful" else own
    return (
        f"{own}\npeers {', '.join(map(setup.class_name, finding.peer_predictions))}"
        if finding.peer_predictions
        else own
    )
