"""The inspector's top row: moving between findings, and a person's verdict on each."""

from collections.abc import Sequence

import streamlit as st

from fuzzlens.campaign import reviews
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import Finding
from pages.campaign.address import FindingAddress
from pages.components import classroom
from pages.components.image_inspector import move_buttons

_VERDICT_HELP = "Your verdict outranks the referee's, in the counts and in a repair."


def review_bar(address: FindingAddress, store: CampaignStore, finding: Finding, ids: Sequence[int]) -> None:
    may_review = classroom.owns(store)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        next_id = move_buttons(address, "finding", ids)
        for label, shortcut, is_real in (("Real", "Y", True), ("Not real", "N", False)):
            # A key for each finding, so that a press meant for one never lands on the next.
            key = f"{shortcut}-{finding.id}"
            pressed = st.button(label, key=key, shortcut=shortcut, help=_VERDICT_HELP, disabled=not may_review)
            if pressed and may_review:
                reviews.record(store.folder, finding.id, is_real)
                address.go(finding=next_id)
        may_undo = may_review and reviews.can_undo(store.folder)
        if st.button("Undo", shortcut="U", disabled=not may_undo) and may_undo:
            address.go(finding=reviews.undo(store.folder) or finding.id)
        st.caption(_review_sentence(store, may_review), width="stretch")
        if finding.superseded_by and st.button(
            f"Superseded by {finding.superseded_by}", help="A confirmed or closer repeat."
        ):
            address.go(finding=finding.superseded_by)


def _review_sentence(store: CampaignStore, may_review: bool) -> str:
    counts = reviews.tally(store.folder)
    if counts.real or counts.not_real:
        return counts.sentence
    if may_review:
        return "It is real if it still shows its label."
    return "Only the run's starter can review it."
