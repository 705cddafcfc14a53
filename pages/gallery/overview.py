"""Three ways to see all of a run's findings at once. Each narrows the grid when it is clicked."""

import json
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from typing import Any

import streamlit as st

from fuzzlens.presentation.weaknesses import Weakness, weaknesses
from fuzzlens.records import Setup
from fuzzlens.runs import CampaignStore, Selection, reviews
from pages.components import markup
from pages.components.custom import chart, picker
from pages.gallery.map_chart import feature_map

GROUPS, TOP_CONFUSIONS, MATRIX_CLASSES, MAP_POINTS = 6, 14, 12, 1500
_WIDGETS = {"labels": "label", "predictions": "prediction"}
PARAMETERS = {"seeds": "seed", "causes": "cause", "region": "region"}  # the filters that only the URL holds


def narrow(filters: dict[str, list[Any]]) -> None:
    for field, values in filters.items():
        if field in _WIDGETS:
            st.session_state[_WIDGETS[field]] = values
        else:
            st.query_params[PARAMETERS[field]] = list(map(str, values))


def _button(filters: dict[str, Any], selection: Selection, content: str, share: float, about: str = "") -> str:
    """A second press lets go again."""
    on = all(list(getattr(selection, field)) == values for field, values in filters.items())
    pick = json.dumps({field: [] if on else values for field, values in filters.items()})
    described = f' aria-label="{escape(about)}" title="{escape(about)}"' if about else ""
    state = f'aria-pressed="{str(on).lower()}" style="--fl-share:{share:.0%}"'
    return f'<button data-pick="{escape(pick)}" {state}{described}>{content}</button>'


def _pick(text: str) -> None:
    narrow(json.loads(text))


def overview(store: CampaignStore, setup: Setup, selection: Selection) -> None:
    views = {"Weaknesses": _weaknesses, "Confusions": _confusions, "Map": _map}
    for tab, view in zip(st.tabs(list(views), key="overview", on_change="rerun"), views.values(), strict=True):
        if tab.open:
            with tab:
                view(store, setup, replace(selection, order="oldest"))


@st.cache_data(max_entries=16, show_spinner=False)
def _grouped(version: Any, selection: Selection, by: Any, _store: CampaignStore, _setup: Setup) -> list[Weakness]:
    return weaknesses(_store.findings, _setup, selection, by, GROUPS)


def _weaknesses(store: CampaignStore, setup: Setup, selection: Selection) -> None:
    ways = {"cause": "Cause", "pair": "Class pair", **({"seed": "Seed"} if setup.seeds else {})}
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        hint = "The largest groups of the filtered findings. A cause is the last change before the model went wrong."
        st.caption("Group by", help=hint, width="content")
        by = st.segmented_control(
            "Group by", ways, default="cause", format_func=ways.__getitem__, required=True, key="group",
            label_visibility="collapsed",
        )  # fmt: skip
    own: dict[str, Any] = dict.fromkeys({"pair": _WIDGETS, "cause": ["causes"], "seed": ["seeds"]}[by], ())
    version = store.id, store.last_step(), reviews.tally(store.folder)
    groups = _grouped(version, replace(selection, **own), by, store, setup)
    rows = (_button(each.filters, selection, _weakness(each), each.count / groups[0].count) for each in groups)
    picker(f'<div class="fl-groups">{"".join(rows)}</div>', key="weaknesses", on_pick=_pick)


def _weakness(weakness: Weakness) -> str:
    pictures = "".join(markup.image(each.image, f"Finding {each.id}", 64) for each in weakness.examples)
    title = f"<b>{escape(weakness.title)}</b><small>{weakness.share:.0%}</small>"
    return f"<div>{pictures}</div><p>{title}<br>{escape(weakness.sentence)}</p>"


def _confusions(store: CampaignStore, setup: Setup, selection: Selection) -> None:
    counts = store.findings.totals(replace(selection, labels=(), predictions=()), "label", "prediction")
    small = setup.classes <= MATRIX_CLASSES
    picker((_matrix if small else _top)(counts, setup, selection), key="confusions", on_pick=_pick)
    layout = "A row per true class, a column per predicted one." if small else "The most frequent confusions."
    st.caption(f"{layout} Click one to see its findings.")


def _confusion(row: Sequence[int], most: int, setup: Setup, selection: Selection, content: str) -> str:
    label, prediction, count = row
    about = f"{setup.class_name(label)} read as {setup.class_name(prediction)}: {count:,}"
    return _button({"labels": [label], "predictions": [prediction]}, selection, content, count / most, about)


def _matrix(counts: list[tuple[Any, ...]], setup: Setup, selection: Selection) -> str:
    names, cells = [escape(setup.class_name(number)) for number in range(setup.classes)], {}
    for row in counts:
        text = str(row[2]) if row[2] < 1000 else f"{row[2] / 1000:.{int(row[2] < 9950)}f}k"
        cells[row[:2]] = _confusion(row, counts[0][2], setup, selection, text)
    head = "".join(f'<span class="{"fl-turned" * (len(name) > 2)}">{name}</span>' for name in ("", *names))
    body = "".join(
        f"<span>{name}</span>{''.join(cells.get((label, column), '<i></i>') for column in range(setup.classes))}"
        for label, name in enumerate(names)
    )
    return f'<div class="fl-matrix" style="--fl-columns:{setup.classes}">{head}{body}</div>'


def _top(counts: list[tuple[Any, ...]], setup: Setup, selection: Selection) -> str:
    def line(label: int, prediction: int, count: int) -> str:
        pair = escape(f"{setup.class_name(label)} → {setup.class_name(prediction)}")
        return f"<p>{pair}<small>{count:,}</small></p>"

    rows = (_confusion(row, counts[0][2], setup, selection, line(*row)) for row in counts[:TOP_CONFUSIONS])
    return f'<div class="fl-groups">{"".join(rows)}</div>'


def _on_map(picked: dict[str, Any]) -> None:
    if "box" in picked:
        narrow({"region": [round(edge, 4) for edge in (*sorted(picked["box"][:2]), *sorted(picked["box"][2:]))]})
    else:
        st.query_params["finding"] = str(picked["point"])


def _map(store: CampaignStore, setup: Setup, selection: Selection) -> None:
    places = store.findings.places(replace(selection, region=()), MAP_POINTS)
    figure = feature_map(store.constants("map"), places, selection.region, setup)
    chart(figure, key="map", alt="Findings among real images", toolbar=False, on_pick=_on_map)
    hint = "The model's last hidden layer, flattened to the two directions in which real images differ most."
    st.caption("Dots are real images and crosses findings, by true class. Drag a box, or click a cross.", help=hint)
