"""The inspector's top row: moving between findings, and a person's verdict on each."""

import streamlit as st

from fuzzlens.campaign import reviews
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import Finding
from pages.campaign.inspector.address import open_finding
from pages.components import classroom

_VERDICT_HELP = "Your verdict outranks the referee's, in the counts and in a repair."


def review_bar(store: CampaignStore, finding: Finding, selection: Selection) -> None:
    ids = store.findings.ids(selection)
    previous_id, next_id = _neighbours(ids, finding.id)
    may_review = classroom.owns(store)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        _move_button("Previous", "Left", previous_id)
        _move_button("Next", "Right", next_id)
        position = f"{ids.index(finding.id) + 1:,} of {len(ids):,}" if finding.id in ids else ""
        st.caption(position, width=100)
        for label, shortcut, is_real in (("Real", "Y", True), ("Not real", "N", False)):
            # A key for each finding, so that a press meant for one never lands on the next.
            key = f"{shortcut}-{finding.id}"
            pressed = st.button(label, key=key, shortcut=shortcut, help=_VERDICT_HELP, disabled=not may_review)
            if pressed and may_review:
                reviews.record(store.folder, finding.id, is_real)
                open_finding(next_id or finding.id)
        may_undo = may_review and reviews.can_undo(store.folder)
        if st.button("Undo", shortcut="U", disabled=not may_undo) and may_undo:
            open_finding(reviews.undo(store.folder) or finding.id)
        st.caption(_review_sentence(store, may_review), width="stretch")
        if finding.superseded_by and st.button(
            f"Superseded by {finding.superseded_by}", help="A confirmed or closer repeat."
        ):
            open_finding(finding.superseded_by)


def _neighbours(ids: list[int], finding_id: int) -> tuple[int | None, int | None]:
    """The ids before and after this one. A finding that is not among `ids` is followed by the first of them."""
    if finding_id not in ids:
        return None, next(iter(ids), None)
    index = ids.index(finding_id)
    previous_id = ids[index - 1] if index > 0 else None
    next_id = ids[index + 1] if index + 1 < len(ids) else None
    return previous_id, next_id


def _move_button(label: str, shortcut: str, target_id: int | None) -> None:
    pressed = st.button(label, shortcut=shortcut, disabled=target_id is None)
    if pressed and target_id is not None:
        open_finding(target_id)


def _review_sentence(store: CampaignStore, may_review: bool) -> str:
    counts = reviews.tally(store.folder)
    if counts.real or counts.not_real:
        return counts.sentence
    if may_review:
        return "It is real if it still shows its label."
    return "Only the run's starter can review it."
