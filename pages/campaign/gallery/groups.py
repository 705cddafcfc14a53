"""Findings in groups, by cause, classes or seed, or as confusions. Each is a button that turns its filter on or off."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from fuzzlens.campaign.groups import FindingGroup, Grouping, largest_groups
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.sentences import untested_sentence
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import untested_classes
from fuzzlens.records import Setup
from pages.campaign.address import GalleryAddress, class_titles, seed_name
from pages.campaign.gallery.weakness_cards import version_of
from pages.components import markup
from pages.components.messages import as_text

MAX_GROUPS = 6
MAX_LISTED_CONFUSIONS = 14
MAX_MATRIX_CLASSES = 12


class _Filter(NamedTuple):
    """A button. Its `pick` is the filters that it sets, as JSON, and it is shaded by `share`, from 0 to 1."""

    pick: str
    is_on: bool
    share: float
    description: str


def group_list(address: GalleryAddress, store: CampaignStore, setup: Setup) -> None:
    groupings = {"cause": "By cause", "pair": "By class pair"} | ({"seed": "By seed"} if setup.seeds else {})
    address.switch("group", "Group by", groupings)
    selection = _without_filter_of(address.group, address.filtered(setup))
    groups = _largest_groups(version_of(store), selection, address.group, store, setup)
    if address.group == "seed":
        groups = [replace(group, title=seed_name(store, *group.filters["seeds"])) for group in groups]
    titles = class_titles(setup)
    buttons = [(group, _filter(address, titles, group.filters, group.count / groups[0].count)) for group in groups]
    markup.picker("finding_groups", buttons, key="groups", on_pick=partial(_apply, address))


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
    """The underscores keep Streamlit from hashing those arguments."""
    return largest_groups(_store.findings, _setup, selection, grouping, MAX_GROUPS)


def confusions(address: GalleryAddress, store: CampaignStore, setup: Setup) -> None:
    selection = address.filtered(setup)
    is_matrix = setup.classes <= MAX_MATRIX_CLASSES
    largest_first = store.findings.totals(_without_filter_of("pair", selection), "label", "prediction")
    names = class_titles(setup)
    untested = untested_classes(store, setup)
    buttons = {}
    for label, prediction, count in largest_first if is_matrix else largest_first[:MAX_LISTED_CONFUSIONS]:
        filters = {"labels": [label], "predictions": [prediction]}
        description = f"{names[label]} read as {names[prediction]}: {count:,}"
        share = count / largest_first[0][-1]
        buttons[label, prediction] = (count, _filter(address, names, filters, share, description))
    if is_matrix:
        markup.picker(
            "confusion_matrix",
            buttons,
            names,
            _short_number,
            untested,
            key="confusions",
            on_pick=partial(_apply, address),
        )
    else:
        markup.picker("confusion_list", buttons.items(), names, key="confusions", on_pick=partial(_apply, address))
    st.caption("A row per true class, a column per predicted one." if is_matrix else "The most frequent confusions.")
    if untested:
        st.caption(as_text(untested_sentence(untested, setup)))


def _short_number(count: int) -> str:
    """A count that fits a cell of the matrix: `987`, `1.2k` or `12k`."""
    if count < 1000:
        return str(count)
    thousands = count / 1000
    return f"{thousands:.1f}k" if round(thousands, 1) < 10 else f"{thousands:.0f}k"


def _filter(
    address: GalleryAddress, classes: list[str], filters: Mapping[str, list[Any]], share: float, description: str = ""
) -> _Filter:
    """A button for `filters`, which are fields of a `Selection`."""
    changes = {field.removesuffix("s"): values for field, values in filters.items()}
    for field in changes.keys() & {"label", "prediction"}:
        changes[field] = [classes[number] for number in changes[field]]
    return _Filter(json.dumps(changes), address.has(**changes, weakness=""), share, description)


def _apply(address: GalleryAddress, picked: str) -> None:
    address.toggle(**json.loads(picked), weakness="")
