"""Campaign: what shall I test, and how?"""

import streamlit as st

from pages.campaign import presets
from pages.campaign.actions import actions
from pages.campaign.form import HomeAddress, campaign_form
from pages.components import charts, layout

address = HomeAddress.read()
families = presets.families()
address = address.settle(family=address.family if address.family in families else "mnist")

with st.container(key="home"):
    with layout.row():
        st.title("See where an image classifier breaks", width="stretch")
        address.switch("family", "Presets for", families)
    presets.cards(address.family)

    # The buttons are above the form, but need its values.
    above_form = st.container()
    values = campaign_form(address)
    actions(values, above_form)

charts.preload()
