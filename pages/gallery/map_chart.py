"""The Gallery's map of findings among real images."""

from collections.abc import Sequence
from html import escape

import numpy as np

from fuzzlens.presentation.colours import PALETTE
from fuzzlens.records import Arrays, Setup
from pages.components.charts import ACCENT, Figure, base_layout

_MOST_NAMES = 12


def feature_map(
    real: Arrays, findings: Sequence[tuple[int, float, float, int, int]], region: Sequence[float], setup: Setup
) -> Figure:
    def name(number: int) -> str:
        return escape(setup.class_name(number))

    places, labels = real["places"].astype(float).round(4), real["labels"].tolist()
    dots = {
        "x": places[:, 0].tolist(),
        "y": places[:, 1].tolist(),
        "text": [f"A real {name(label)}" for label in labels],
        "marker": {"size": 9, "opacity": 0.22, "color": [PALETTE[label % len(PALETTE)] for label in labels]},
    }
    crosses = {
        "x": [round(each[1], 4) for each in findings],
        "y": [round(each[2], 4) for each in findings],
        "customdata": [each[0] for each in findings],
        "text": [f"Finding {number}: {name(label)} → {name(said)}" for number, _, _, label, said in findings],
        "marker": {"size": 6, "symbol": "x", "color": [PALETTE[each[3] % len(PALETTE)] for each in findings]},
    }
    classes, counts = np.unique(labels, return_counts=True)
    centres = {
        label: np.median(places[real["labels"] == label], 0) for label in classes[np.argsort(-counts)][:_MOST_NAMES]
    }
    style = {"showarrow": False, "font": {"size": 15}, "bgcolor": "rgba(128,136,160,0.25)"}
    names = [{"x": x, "y": y, "text": f"<b>{name(label)}</b>", **style} for label, (x, y) in centres.items()]
    edges = dict(zip(("x0", "x1", "y0", "y1"), region, strict=False))
    hidden, shared = {"visible": False}, {"mode": "markers", "hoverinfo": "text"}
    layout = base_layout(420, str(region), xaxis=hidden, yaxis=hidden, showlegend=False, dragmode="select")
    layout |= {"annotations": names, "shapes": [{"type": "rect", **edges, "line": {"color": ACCENT}}] * bool(region)}
    return {"data": [dots | shared, crosses | shared], "layout": layout | {"margin": dict.fromkeys("lrtb", 2)}}
