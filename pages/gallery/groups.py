"""Findings in groups, by cause, classes or seed, or as confusions. Each is a button that turns its filter on or off."""

import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from html import escape
from typing import Any, NamedTuple

import streamlit as st

from fuzzlens.presentation.filters import without_doubtful
from fuzzlens.presentation.weaknesses import Grouping, Weakness, weaknesses
from fuzzlens.records import Setup
from fuzzlens.runs import CampaignStore, Selection, reviews
from pages.components import custom, layout
from pages.components.pictures import img_tag
from pages.gallery.filters import set_filters

MAX_GROUPS = 6
MAX_LISTED_CONFUSIONS = 14
MAX_MATRIX_CLASSES = 12
_SHORT_NAME = 2  # characters; a longer column heading is turned on its side


class _Confusion(NamedTuple):
    label: int
    prediction: int
    findings: int


def group_list(store: CampaignStore, setup: Setup, selection: Selection) -> None:
    groupings: dict[Grouping, str] = {"cause": "Cause", "pair": "Class pair"}
    if setup.seeds:
        groupings["seed"] = "Seed"
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        hint = (
            "The largest groups of the filtered findings, without the doubtful ones. "
            "A cause is the changes that a failure cannot do without."
        )
        st.caption("Group by", help=hint, width="content")
        grouping = layout.switch("Group by", groupings, key="group")
    version = (store.id, store.last_step(), reviews.tally(store.folder), store.counts(selection))
    grouped = without_doubtful(store.findings, _without_filter_of(grouping, selection))
    groups = _largest_groups(version, grouped, grouping, store, setup)
    buttons = [
        _filter_button(group.filters, selection, _group_html(group), share=group.count / groups[0].count)
        for group in groups
    ]
    custom.picker(_list_html(buttons), key="groups", on_pick=_apply)


def _without_filter_of(grouping: Grouping, selection: Selection) -> Selection:
    """The selection without what a click on a group sets, so that the other groups stay on show."""
    if grouping == "pair":
        return replace(selection, labels=(), predictions=())
    if grouping == "cause":
        return replace(selection, causes=())
    return replace(selection, seeds=())


@st.cache_data(max_entries=16, show_spinner=False)
def _largest_groups(
    version: Hashable, selection: Selection, grouping: Grouping, _store: CampaignStore, _setup: Setup
) -> list[Weakness]:
    """`version` changes whenever the findings do. The underscores keep Streamlit from hashing those arguments."""
    return weaknesses(_store.findings, _setup, selection, grouping, MAX_GROUPS)


def _group_html(weakness: Weakness) -> str:
    examples = "".join(img_tag(finding.image, f"Finding {finding.id}", 64) for finding in weakness.examples)
    return f"<div>{examples}</div><p><b>{escape(weakness.title)}</b><br>{escape(weakness.sentence)}</p>"


def confusions(store: CampaignStore, setup: Setup, selection: Selection) -> None:
    totals = store.findings.totals(_without_filter_of("pair", selection), "label", "prediction")
    largest_first = [_Confusion(label, prediction, findings) for label, prediction, findings in totals]
    if setup.classes <= MAX_MATRIX_CLASSES:
        html = _matrix_html(largest_first, setup, selection)
        caption = "A row per true class, a column per predicted one."
    else:
        html = _frequent_html(largest_first[:MAX_LISTED_CONFUSIONS], setup, selection)
        caption = "The most frequent confusions."
    custom.picker(html, key="confusions", on_pick=_apply)
    st.caption(f"{caption} Click one to see its findings.")


def _matrix_html(largest_first: list[_Confusion], setup: Setup, selection: Selection) -> str:
    buttons = {}
    for confusion in largest_first:
        text = _short_number(confusion.findings)
        button = _confusion_button(confusion, largest_first[0], setup, selection, text)
        buttons[confusion.label, confusion.prediction] = button
    names = [setup.class_name(number) for number in range(setup.classes)]
    cells = ["<span></span>"]
    for name in names:
        style = "fl-turned" if len(name) > _SHORT_NAME else ""
        cells.append(f'<span class="{style}">{escape(name)}</span>')
    for label, name in enumerate(names):
        cells.append(f"<span>{escape(name)}</span>")
        cells += [buttons.get((label, prediction), "<i></i>") for prediction in range(setup.classes)]
    return f'<div class="fl-matrix" style="--fl-columns:{setup.classes}">{"".join(cells)}</div>'


def _short_number(count: int) -> str:
    """A count that fits a cell of the matrix: `987`, `1.2k` or `12k`."""
    if count < 1000:
        return str(count)
    thousands = count / 1000
    return f"{thousands:.1f}k" if round(thousands, 1) < 10 else f"{thousands:.0f}k"


def _frequent_html(largest_first: list[_Confusion], setup: Setup, selection: Selection) -> str:
    buttons = []
    for confusion in largest_first:
        pair = f"{setup.class_name(confusion.label)} → {setup.class_name(confusion.prediction)}"
        content = f"<p>{escape(pair)}<small>{confusion.findings:,}</small></p>"
        buttons.append(_confusion_button(confusion, largest_first[0], setup, selection, content))
    return _list_html(buttons)


def _confusion_button(
    confusion: _Confusion, largest: _Confusion, setup: Setup, selection: Selection, content: str
) -> str:
    filters = {"labels": [confusion.label], "predictions": [confusion.prediction]}
    pair = f"{setup.class_name(confusion.label)} read as {setup.class_name(confusion.prediction)}"
    share = confusion.findings / largest.findings
    return _filter_button(filters, selection, content, share=share, description=f"{pair}: {confusion.findings:,}")


def _list_html(buttons: Iterable[str]) -> str:
    return f'<div class="fl-groups">{"".join(buttons)}</div>'


def _filter_button(
    filters: Mapping[str, list[Any]], selection: Selection, content: str, *, share: float, description: str = ""
) -> str:
    """A button that sets `filters`, or clears them if they are set. It is shaded by `share`, from 0 to 1."""
    is_on = all(list(getattr(selection, field)) == values for field, values in filters.items())
    on_press = {field: [] for field in filters} if is_on else filters
    attributes = f'data-pick="{escape(json.dumps(on_press))}" {custom.pressed(is_on)} style="--fl-share:{share:.0%}"'
    if description:
        attributes += f' aria-label="{escape(description)}" title="{escape(description)}"'
    return f"<button {attributes}>{content}</button>"


def _apply(picked: str) -> None:
    set_filters(json.loads(picked))
