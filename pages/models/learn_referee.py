"""The Library's offer to learn a referee from the user's images."""

from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.settings.referee import DEFAULT_BACKBONE_MEGABYTES
from fuzzlens.text import plural
from pages.models import health_report

if TYPE_CHECKING:
    from fuzzlens.health.results import Health


def offer(settings: CampaignSettings, health: "Health") -> None:
    """If the referee is still to be learnt, says what that takes, with a button that does it now."""
    referee = health.referee
    if referee is None or referee.state not in ("unlearnt", "unreachable"):
        return
    text = f"**Referee.** The survey first learns one from {plural(referee.images, 'labelled image')}"
    label = "Learn it now"
    if referee.needs_download:
        text += f", on a pretrained backbone that it downloads once ({DEFAULT_BACKBONE_MEGABYTES} MB)"
        label = f"Download and learn ({DEFAULT_BACKBONE_MEGABYTES} MB)"
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"{text}. Learn it now to see how good it is.", width="stretch")
            pressed = st.button(label, icon=":material/school:", key="learn-referee")
        if pressed:
            health_report.learn_referee(settings)
            st.rerun()
