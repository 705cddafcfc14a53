"""The run's coverage, painted on its network. A click on a neuron opens its card."""

import streamlit as st

from fuzzlens.campaign.painting import painted_scene
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import Setup
from pages.campaign.address import LiveAddress
from pages.network import component


def neuron_map(address: LiveAddress, store: CampaignStore, setup: Setup) -> None:
    scene = painted_scene(store, setup)
    if scene:
        st.subheader("What each criterion counts")
        component.network(scene, key=f"painted-{store.id}", on_pick=lambda neuron: address.go(neuron=neuron))
