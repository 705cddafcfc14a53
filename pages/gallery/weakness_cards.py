"""The ranked weaknesses, each as a card with its mildest example. A click shows its findings in the grid."""

import math
from collections.abc import Hashable
from html import escape

import streamlit as st

from fuzzlens.presentation import ranking
from fuzzlens.presentation.filters import as_weaknesses
from fuzzlens.presentation.ranking import DescribedWeakness
from fuzzlens.presentation.sentences import NOT_A_RATE
from fuzzlens.records import Setup
from fuzzlens.runs import CampaignStore, Selection, reviews, weakness_groups
from fuzzlens.runs.weakness_groups import WeaknessGroup
from pages.components import custom, layout
from pages.components.pictures import THUMBNAIL_SIDE, img_tag
from pages.gallery import filters

PAGE_SIZE = 10
_HELP = (
    f"A weakness is a true class, a wrong class and what the failure needs. {ranking.RANKING} "
    "A seed is on the edge if the model was unsure of it before any change."
)


def weakness_cards(store: CampaignStore, setup: Setup, selection: Selection) -> None:
    version = (
        str(store.folder),
        setup.referee,
        store.last_step(),
        reviews.tally(store.folder),
        store.counts(selection),
    )
    groups = _groups(version, selection, store, setup)
    combined = [group for group in groups if len(group.needs) > 1]
    with layout.row():
        if combined:
            titles = {False: f"All {len(groups):,}", True: f"{len(combined):,} need changes together"}
            if layout.switch("Which weaknesses", titles, key="combined"):
                groups = combined
        st.caption(
            "A seed, its mildest failure, and the strongest." if setup.seeds else "The commonest first.",
            help=_HELP,
            width="stretch",
        )
        # A new key for each list returns to its first page.
        key = f"weakness-page-{store.id}-{selection}-{groups is combined}"
        page = st.pagination(max(1, math.ceil(len(groups) / PAGE_SIZE)), key=key)
    shown = ranking.describe(store, setup, groups, limit=PAGE_SIZE, offset=(page - 1) * PAGE_SIZE)
    cards = "".join(card(store, setup, weakness) for weakness in shown)
    custom.picker(f'<div class="fl-weaknesses">{cards}</div>', key="weaknesses", on_pick=filters.choose_weakness)
    st.caption(NOT_A_RATE)


@st.cache_data(max_entries=16, show_spinner=False)
def _groups(version: Hashable, selection: Selection, _store: CampaignStore, _setup: Setup) -> list[WeaknessGroup]:
    """`version` changes whenever the findings do. The underscores keep Streamlit from hashing those arguments."""
    return weakness_groups.groups(_store, _setup, as_weaknesses(_store.findings, _setup, selection))


def card(store: CampaignStore, setup: Setup, weakness: DescribedWeakness) -> str:
    """The HTML of a button for `custom.picker`, which picks the weakness as the Gallery's URL spells it."""
    images = ranking.pictures(store, weakness)
    pictures = "".join(img_tag(image, caption, THUMBNAIL_SIDE) for caption, image in images.items())
    marks = ["on the edge"] if weakness.is_on_edge else []
    if weakness.example.verdict not in weakness_groups.counted_verdicts(setup):
        marks.append(weakness.example.verdict)
    heading = "".join(f"<mark>{mark}</mark>" for mark in marks) + escape(weakness.title)
    spelling = filters.weakness_spelling(weakness.group)
    attributes = f'data-pick="{escape(spelling)}" {custom.pressed(spelling == filters.chosen_weakness())}'
    return f"<button {attributes}>{pictures}<p><b>{heading}</b>{escape(weakness.sentence)}</p></button>"
