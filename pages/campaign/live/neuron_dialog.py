"""One neuron in a dialog: what excites it, its profiled range, the cells hit and the images that first covered it."""

from typing import Any

import streamlit as st

from fuzzlens.campaign.neurons import neuron_card
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import FuzzLensError
from fuzzlens.records import Setup
from pages.campaign.address import LiveAddress
from pages.campaign.inspector.model_views import locked_inspector
from pages.components.titles import naming_fields
from pages.network import component


def show_if_asked(address: LiveAddress, store: CampaignStore) -> None:
    if address.neuron is None or address.finding is not None:  # an open finding shows the neuron itself
        return
    setup = store.setup()
    if setup is None or not store.last_point():
        return
    if address.neuron >= setup.neurons:
        address.settle(neuron=None)
        return
    as_dialog = st.dialog("Neuron", width="medium", on_dismiss=lambda: address.go(neuron=None))
    as_dialog(_contents)(address, store, setup, address.neuron)


def _contents(address: LiveAddress, store: CampaignStore, setup: Setup, neuron: int) -> None:
    component.neuron_card(_card(store, setup, neuron), key="neuron", on_pick=lambda other: address.go(neuron=other))


def _card(store: CampaignStore, setup: Setup, neuron: int) -> dict[str, Any]:
    """The patches need the model. If that is gone, the card still has all that the run stored."""
    try:
        with locked_inspector(store.id, setup) as inspector:
            from fuzzlens.campaign.inspection.inside import card_with_patches

            return card_with_patches(inspector, neuron)
    except FuzzLensError as error:
        return neuron_card(store, setup, neuron) | {"note": f"No patches can be shown. {naming_fields(error.message)}"}
