"""What a run that only measured shows first: the gaps in its images, beside what as many training images reach."""

import streamlit as st

from fuzzlens.campaign.gaps import training_blocks
from fuzzlens.campaign.store import CampaignStore
from pages.components import markup


def gaps_and_reference(store: CampaignStore) -> None:
    blocks = training_blocks(store)
    if not blocks:
        st.caption("With the training images as profile data, a run also shows the gaps in these images.")
        return
    for column, block in zip(st.columns([32, 68], gap="large"), blocks, strict=True):
        with column:
            st.subheader(block.title)
            markup.show(block, side=128)
