"""The views that Streamlit lacks: a live chart, clickable pictures and markup, a wipe and a square to draw on."""

import base64
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
import streamlit as st

from fuzzlens.pictures import data_url, is_photograph
from fuzzlens.records import Finding, Setup
from pages.components.frame import WEB, as_text
from pages.components.markup import answer_caption
from pages.components.runs import short

_MARKS = {"confirmed": "✓ ", "doubtful": "✗ "}


@cache
def _script(name: str) -> str:
    return (WEB / f"{name}.js").read_text(encoding="utf-8")


def _component(name: str) -> Any:
    # Outside the shadow DOM, where Plotly can place its legend and style.css applies.
    return st.components.v2.component(f"fuzzlens_{name}", js=_script(name), isolate_styles=False)


def _ignore(picked: Any = None) -> None:
    """A trigger exists only if it has a callback."""


def mount(name: str, data: dict[str, Any], *, key: str, event: str, width: str = "stretch") -> Any:
    """Draws `assets/web/NAME.js` with `data`, and returns what it has just sent as `event`, if anything."""
    callbacks = {f"on_{event}_change": _ignore}
    return _component(name)(key=key, data=data, width=width, **callbacks)[event]


def _relay(key: str, on_pick: Callable[[Any], None]) -> Callable[[], None]:
    def relay() -> None:
        if (picked := st.session_state[key].get("picked")) is not None:
            on_pick(picked)

    return relay


def chart(
    figure: dict[str, Any], *, key: str, alt: str, toolbar: bool = True, on_pick: Callable[[Any], None] = _ignore
) -> dict[str, Any]:
    """Zoom and legend clicks last for as long as `key` and the layout's `uirevision` stay the same.

    A click gives `{"point": customdata}` and a dragged box `{"box": edges}`: to `on_pick` before the page runs again,
    and as the result.
    """
    data = {"figure": figure, "alt": alt, "toolbar": toolbar}
    return _component("chart")(key=key, data=data, on_picked_change=_relay(key, on_pick)).picked or {}


def preload_charts() -> None:
    """Loads plotly.js while the user is still choosing, and not while a worker wants the cores."""
    _component("chart")(key="preload", data={}, on_picked_change=_ignore)


def picker(html: str, *, key: str, on_pick: Callable[[str], None]) -> None:
    """`html` is shown as it is, so all text in it must be escaped. `on_pick` gets a pressed button's `data-pick`."""
    _component("picker")(key=key, data={"html": html}, on_picked_change=_relay(key, on_pick))


def wipe(seed: np.ndarray, result: np.ndarray, *, key: str) -> None:
    images = [{"src": data_url(seed), "alt": "The seed"}, {"src": data_url(result), "alt": "The result"}]
    _component("compare")(key=key, data={"images": images, "smooth": is_photograph(seed.shape)})


def canvas(key: str) -> bytes:
    """What has been drawn, as a PNG; empty if nothing has."""
    picture = _component("canvas")(key=key, on_picture_change=_ignore).picture
    return base64.b64decode((picture or "").partition(",")[2])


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
    return _component("grid")(key=key, data=data, on_opened_change=_ignore).opened


def _description(finding: Finding, setup: Setup) -> str:
    name, answers = setup.class_name, zip(setup.peers, finding.peer_predictions, strict=True)
    peers = "".join(f"; {short(peer)} says {name(answer)}" for peer, answer in answers)
    verdict = finding.verdict + " by you" * bool(finding.review)
    return f"Finding {finding.id}: {name(finding.label)} read as {name(finding.prediction)}, {verdict}{peers}"


def _caption(finding: Finding, setup: Setup) -> str:
    own = answer_caption(finding.label, finding.prediction, setup.class_names)
    own = (_MARKS[finding.review] if finding.review else "? " * (finding.verdict == "doubtful")) + own
    return (
        f"{own}\npeers {', '.join(map(setup.class_name, finding.peer_predictions))}"
        if finding.peer_predictions
        else own
    )
