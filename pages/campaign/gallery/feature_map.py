"""The map of findings among real images. A dragged box filters the grid, and a click opens a finding."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from html import escape
from typing import Any

import numpy as np
import streamlit as st

from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import Setup
from fuzzlens.views.colours import ACCENT, PALETTE
from fuzzlens.views.plotly import Figure, base_layout
from pages.campaign.address import GalleryAddress
from pages.components.charts import live_chart

MAX_FINDINGS = 1500
MAX_CLASS_NAMES = 12
_DECIMALS = 4
_MARKERS = {"mode": "markers", "hoverinfo": "text"}


def feature_map(address: GalleryAddress, store: CampaignStore, setup: Setup) -> None:
    figure = _figure(store, setup, address.filtered(setup))
    live_chart(figure, key="map", alt="Findings among real images", toolbar=False, on_pick=partial(_on_pick, address))
    features = "last hidden layer" if setup.layers else "logits"
    hint = f"The model's {features}, flattened to the two directions in which real images differ most."
    st.caption("Dots are real images and crosses findings, by true class. Drag a box, or click a cross.", help=hint)


def _on_pick(address: GalleryAddress, picked: dict[str, Any]) -> None:
    if "point" in picked:
        address.go(finding=picked["point"])
    x0, x1, y0, y1 = (round(edge, _DECIMALS) for edge in picked["box"])
    address.go(region=[min(x0, x1), max(x0, x1), min(y0, y1), max(y0, y1)])


def _figure(store: CampaignStore, setup: Setup, selection: Selection) -> Figure:
    real = store.constants("map")
    places = real["places"].astype(float).round(_DECIMALS)
    labels = real["labels"]
    findings = store.findings.places(replace(selection, region=()), MAX_FINDINGS)
    layout = base_layout(
        420,
        str(selection.region),
        xaxis={"visible": False},
        yaxis={"visible": False},
        margin={"l": 2, "r": 2, "t": 2, "b": 2},
        showlegend=False,
        dragmode="select",
        annotations=_class_names(places, labels, setup),
    )
    if selection.region:
        left, right, bottom, top = selection.region
        outline = {"type": "rect", "x0": left, "x1": right, "y0": bottom, "y1": top, "line": {"color": ACCENT}}
        layout["shapes"] = [outline]
    return {"data": [_dots(places, labels.tolist(), setup), _crosses(findings, setup)], "layout": layout}


def _class_colour(label: int) -> str:
    return PALETTE[label % len(PALETTE)]


def _dots(places: np.ndarray, labels: list[int], setup: Setup) -> dict[str, Any]:
    x, y = places.T.tolist()
    return {
        "x": x,
        "y": y,
        "text": [escape(f"A real {setup.class_name(label)}") for label in labels],
        "marker": {"size": 9, "opacity": 0.22, "color": [_class_colour(label) for label in labels]},
        **_MARKERS,
    }


def _crosses(findings: Sequence[tuple[int, float, float, int, int]], setup: Setup) -> dict[str, Any]:
    trace: dict[str, Any] = {"x": [], "y": [], "customdata": [], "text": []}
    colours = []
    for finding_id, x, y, label, prediction in findings:
        trace["x"].append(round(x, _DECIMALS))
        trace["y"].append(round(y, _DECIMALS))
        trace["customdata"].append(finding_id)
        trace["text"].append(
            escape(f"Finding {finding_id}: {setup.class_name(label)} → {setup.class_name(prediction)}")
        )
        colours.append(_class_colour(label))
    return {**trace, "marker": {"size": 6, "symbol": "x", "color": colours}, **_MARKERS}


def _class_names(places: np.ndarray, labels: np.ndarray, setup: Setup) -> list[dict[str, Any]]:
    """The names of the most common classes, each in the middle of its real images."""
    classes, counts = np.unique(labels, return_counts=True)
    most_common = classes[np.argsort(-counts)][:MAX_CLASS_NAMES]
    style = {"showarrow": False, "font": {"size": 15}, "bgcolor": "rgba(128,136,160,0.25)"}
    annotations = []
    for label in most_common:
        x, y = np.median(places[labels == label], axis=0)
        annotations.append({"x": x, "y": y, "text": f"<b>{escape(setup.class_name(label))}</b>", **style})
    return annotations
