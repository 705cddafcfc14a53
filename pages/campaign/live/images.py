"""Live's pictures: the newest findings, the seeds that were set aside, and the inputs that gave NaN."""

from collections.abc import Sequence

import streamlit as st

from fuzzlens.campaign.sentences import wrong_seeds_sentence
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import Discovery, newest_in_kind
from fuzzlens.pictures import is_photograph
from fuzzlens.records import Setup
from pages.campaign.address import LiveAddress
from pages.campaign.finding_grid import caption_legend, finding_grid
from pages.components import layout, navigation
from pages.components.pictures import Tile, answer_caption, sheet

NEWEST = 15
NEWEST_WITH_NAMES = 8  # their tiles are larger
MAX_WRONG_SEEDS = 120
_MARKS = "Amber with ?: its label is in doubt. With …: it waits for the referee."


def newest_findings(
    address: LiveAddress, store: CampaignStore, setup: Setup, weaknesses: Sequence[Discovery], active: bool
) -> None:
    with layout.row():
        hint = f"One of each new weakness comes first. Click one to inspect it. {caption_legend(setup)} {_MARKS}"
        st.subheader("Newest adversarial images", help=hint)
        navigation.link("gallery", "See all", run=store.id)
    is_large = setup.class_names or setup.peers or is_photograph(setup.image_shape)
    findings = newest_in_kind(store, weaknesses, NEWEST_WITH_NAMES if is_large else NEWEST)
    key = f"newest-{store.id}"
    finding_grid(address, findings, setup, key=key, tile_width=100, arriving=active, with_causes=bool(setup.seeds))
    if not findings:
        st.caption("None yet." if active else "None.")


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
