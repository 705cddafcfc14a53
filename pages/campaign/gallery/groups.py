"""Findings in groups, by cause, classes or seed, or as confusions. Each is a button that turns its filter on or off."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import streamlit as st

from fuzzlens.campaign import reviews
from fuzzlens.campaign.groups import FindingGroup, Grouping, largest_groups
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import without_doubtful
from fuzzlens.records import Setup
from pages.campaign.gallery.filters import set_filters
from pages.components import layout, markup

MAX_GROUPS = 6
MAX_LISTED_CONFUSIONS = 14
MAX_MATRIX_CLASSES = 12


class _Filter(NamedTuple):
    """A button. Its `pick` is the filters that it sets, as JSON, and it is shaded by `share`, from 0 to 1."""

    pick: str
    is_on: bool
    share: float
    description: str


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
    buttons = [(group, _filter(group.filters, selection, group.count / groups[0].count)) for group in groups]
    markup.picker("finding_groups", buttons, key="groups", on_pick=_apply)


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
) -> list[FindingGroup]:
    """`version` changes whenever the findings do. The underscores keep Streamlit from hashing those arguments."""
    return largest_groups(_store.findings, _setup, selection, grouping, MAX_GROUPS)


def confusions(store: CampaignStore, setup: Setup, selection: Selection) -> None:
    is_matrix = setup.classes <= MAX_MATRIX_CLASSES
    largest_first = store.findings.totals(_without_filter_of("pair", selection), "label", "prediction")
    names = [setup.class_name(number) for number in range(setup.classes)]
    buttons = {}
    for label, prediction, count in largest_first if is_matrix else largest_first[:MAX_LISTED_CONFUSIONS]:
        filters = {"labels": [label], "predictions": [prediction]}
        description = f"{names[label]} read as {names[prediction]}: {count:,}"
        buttons[label, prediction] = (count, _filter(filters, selection, count / largest_first[0][-1], description))
    if is_matrix:
        markup.picker("confusion_matrix", buttons, names, _short_number, key="confusions", on_pick=_apply)
    else:
        markup.picker("confusion_list", buttons.items(), names, key="confusions", on_pick=_apply)
    caption = "A row per true class, a column per predicted one." if is_matrix else "The most frequent confusions."
    st.caption(f"{caption} Click one to see its findings.")


def _short_number(count: int) -> str:
    """A count that fits a cell of the matrix: `987`, `1.2k` or `12k`."""
    if count < 1000:
        return str(count)
    thousands = count / 1000
    return f"{thousands:.1f}k" if round(thousands, 1) < 10 else f"{thousands:.0f}k"


def _filter(filters: Mapping[str, list[Any]], selection: Selection, share: float, description: str = "") -> _Filter:
    """A button that sets `filters`, or clears them if they are set."""
    is_on = all(list(getattr(selection, field)) == values for field, values in filters.items())
    on_press = {field: [] for field in filters} if is_on else filters
    return _Filter(json.dumps(on_press), is_on, share, description)


def _apply(picked: str) -> None:
    set_filters(json.loads(picked))
