"""Live's pictures: the newest findings, the seeds that were set aside, and the inputs that gave NaN."""

from collections.abc import Sequence

import streamlit as st

from fuzzlens.campaign.sentences import wrong_seeds_sentence
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import Discovery, newest_in_kind
from fuzzlens.records import Setup
from pages.campaign.finding_grid import caption_legend, finding_grid
from pages.components import layout, navigation
from pages.components.pictures import Tile, answer_caption, sheet

NEWEST = 18
NEWEST_WITH_NAMES = 10  # their tiles are larger
MAX_WRONG_SEEDS = 120
_MARKS = {"doubtful": "Amber with ?: its label is in doubt.", "waiting": "With …: waiting for the referee."}


def newest_findings(store: CampaignStore, setup: Setup, weaknesses: Sequence[Discovery], active: bool) -> None:
    with layout.row():
        hint = "A finding of each weakness that was discovered last. Any room that is left goes to the latest others."
        st.subheader("Newest findings", help=hint)
        navigation.link("gallery", "See all", run=store.id)
    limit = NEWEST_WITH_NAMES if setup.class_names else NEWEST
    findings = newest_in_kind(store, weaknesses, limit)
    finding_grid(
        findings, setup, key=f"newest-{store.id}", tile_width=76, arriving=active, with_causes=bool(setup.seeds)
    )
    if findings:
        verdicts = {finding.verdict for finding in findings}
        marks = [text for verdict, text in _MARKS.items() if verdict in verdicts]
        st.caption(" ".join([caption_legend(setup), "Click one to inspect it.", *marks]))
    elif active:
        st.caption("None yet. Misread images appear here as they are found.")
    else:
        st.caption("None.")


def wrong_seeds(store: CampaignStore, setup: Setup) -> None:
    panel = st.expander(wrong_seeds_sentence(setup), key="wrong-seeds", on_change="rerun")
    if not panel.open:
        return
    seeds = store.wrong_seeds()[:MAX_WRONG_SEEDS]
    tiles = [Tile(seed.image, answer_caption(seed.label, seed.prediction, setup.class_names)) for seed in seeds]
    with panel:
        st.caption("The model gets these wrong unchanged, so they are never fuzzed and count towards nothing.")
        sheet(tiles, columns=12 if setup.class_names else 20)


def non_finite(store: CampaignStore, setup: Setup) -> None:
    st.subheader("Non-finite outputs", help="The model gave NaN or infinity on these. Only the first are kept.")
    tiles = [
        Tile(failure.image, f"{setup.class_name(failure.label)} → NaN", wrong=True) for failure in store.non_finite()
    ]
    sheet(tiles, columns=16)
