"""Campaign: what shall I test, and how?"""

import streamlit as st

from pages.campaign import presets
from pages.campaign.actions import actions
from pages.campaign.form import campaign_form
from pages.campaign.how_often import scorecard_cards
from pages.components import charts, layout

with layout.row():
    st.title("See where an image classifier breaks", width="stretch")
    family = presets.choose_family()
presets.cards(family)
scorecard_cards(family)

# The buttons are above the form, but need its values.
above_form = st.container()
values = campaign_form()
with above_form:
    actions(values)

charts.preload()
