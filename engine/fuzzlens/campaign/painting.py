"""A run's coverage, painted on its network. It needs only the store."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from fuzzlens.campaign.neurons import unpack_bits
from fuzzlens.campaign.sentences import coverage_text
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.inside.stages import POINT, fold
from fuzzlens.records import Arrays, Layer, Setup
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.text import plural
from fuzzlens.views.colours import colour

CONSTANTS = "portrait"  # the name under which a run stores one image's feature maps
NEURONS_SHOWN = 120  # the first so many of each layer
_BANDS = 8  # in which a neuron's sections are drawn
# How each of the five classic criteria draws a neuron, and what that stands for.
_GLYPHS = {
    "nc": ("lamp", "A lamp lights once its neuron has been switched on."),
    "kmnc": ("sections", "A gauge is a neuron's usual range, filled where it was hit."),
    "nbc": ("corners", "An arrow lights once its neuron goes above or below its range."),
    "snac": ("above", "An arrow lights once its neuron goes above its range."),
    "tknc": ("star", "A star lights once its neuron is among its layer's strongest."),
}
_OTHER_GLYPH = ("lamp", "A lamp is as bright as its neuron is covered.")


def painted_scene(store: CampaignStore, setup: Setup) -> dict[str, Any] | None:
    """What `assets/web/network/paint.js` draws. None if no criterion of the run belongs to single neurons."""
    state = store.state("coverage")
    criteria = [criterion for criterion in store.settings.tracked if _key(criterion, "by_neuron") in state]
    if not criteria:
        return None
    scene = _portrait(store)
    pictured = {layer["name"]: layer for layer in scene.get("layers", [])}
    starts = np.cumsum([0, *(layer.width for layer in setup.layers[:-1])]).tolist()
    layers = [
        _plain(layer, first) | pictured.get(layer.name, {}) for layer, first in zip(setup.layers, starts, strict=True)
    ]
    stages = fold([layer["name"] for layer in layers], [tuple(layer.get("shape", POINT)) for layer in layers])
    baseline = store.constants("baseline")
    coverage = store.last_point()["coverage"]
    has_search = not store.settings.budget.coverage_only
    return scene | {
        "stages": [asdict(stage) for stage in stages],
        "layers": layers,
        "titles": {"seed": "A seed" if setup.seeds else "A real image"},
        "criteria": [_lane(criterion, layers, state, baseline, coverage, setup) for criterion in criteria],
        "hasSearch": has_search,
        "caption": _caption(setup, has_search),
    }


def _key(criterion: CriterionSettings, part: str) -> str:
    return f"coverage/{criterion.spelling}/{part}"


def _portrait(store: CampaignStore) -> dict[str, Any]:
    """One image's feature maps, as the worker stored them. Runs of earlier formats have none."""
    arrays = store.constants(CONSTANTS)
    return json.loads(arrays["json"].tobytes()) if arrays else {}


def _plain(layer: Layer, first: int) -> dict[str, Any]:
    return {"name": layer.name, "width": layer.width, "first": first, "painted": min(layer.width, NEURONS_SHOWN)}


def _lane(
    criterion: CriterionSettings,
    layers: list[dict[str, Any]],
    state: Arrays,
    baseline: Arrays,
    coverage: dict[str, float],
    setup: Setup,
) -> dict[str, Any]:
    glyph, idea = _GLYPHS.get(criterion.name, _OTHER_GLYPH)
    cells = criterion.cells_per_neuron if criterion.name in _GLYPHS else 1
    shares = np.nan_to_num(state[_key(criterion, "by_neuron")])
    painted = []
    for layer in layers:
        first = layer["first"]
        count = layer["painted"]
        if criterion.name in _GLYPHS:
            began = _bands(baseline[f"{criterion.spelling}/covered"], first, count, cells)
            covered = _bands(state[_key(criterion, "covered")], first, count, cells)
        else:
            began, covered = np.zeros(count), shares[first : first + count]
        share = float(shares[first : first + layer["width"]].mean())
        painted.append({"share": share, "began": _digits(began), "covered": _digits(covered)})
    value, count_text = coverage_text(criterion.spelling, coverage[criterion.spelling], setup.cells)
    return {
        "spelling": criterion.spelling,
        "colour": colour(criterion.spelling),
        "glyph": glyph,
        "idea": idea,
        "cells": min(cells, _BANDS),
        "value": value,
        "count": count_text,
        "layers": painted,
    }


def _bands(packed: np.ndarray, first: int, neurons: int, cells: int) -> np.ndarray:
    """For some neurons from `first` on, the share that is covered of each band of their cells."""
    bits = unpack_bits(packed, first * cells, neurons * cells).reshape(neurons, cells)
    return np.stack([band.mean(1) for band in np.array_split(bits, min(cells, _BANDS), axis=1)], 1)


def _digits(shares: np.ndarray) -> str:
    """Shares as digits from 0 to 9. Only a share of nothing is 0."""
    return (np.ceil(9 * shares).astype(np.uint8) + ord("0")).tobytes().decode()


def _caption(setup: Setup, has_search: bool) -> str:
    sentences = ["Dim: covered by the seeds. Bright: by the search."] if has_search and setup.seeds else []
    sentences.append("A wide layer shows its first neurons, and its bar counts all. Click a neuron.")
    if setup.dead:
        most = 1 - len(setup.dead) / setup.neurons
        sentences.append(f"{plural(len(setup.dead), 'dead neuron')} never varied, so KMNC can reach {most:.1%}.")
    return " ".join(sentences)
