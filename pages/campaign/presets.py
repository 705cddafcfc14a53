"""The cards of the bundled presets, each to start as it is or to customise in the form."""

from functools import cache

import streamlit as st

from fuzzlens.campaign import presets as campaign_presets
from fuzzlens.campaign.presets import Preset
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.paths import in_classroom
from fuzzlens.pictures import data_url
from fuzzlens.settings import bundled
from pages.components import starting

_CARDS_IN_A_ROW = 6
_INTRODUCTION = "FuzzLens changes images until the model misreads them, and checks that each still shows its label."
_NOTES = {"imagenet": "The first start downloads ResNet-18, and ResNet-50 as its referee (150 MB)."}


@cache
def all_presets() -> list[Preset]:
    """Read once, since reading them would take a third of every run of the page."""
    return campaign_presets.presets()


def families() -> dict[str, str]:
    is_offered = {"imagenet": not in_classroom()}  # its models are downloads
    return {family: title for family, title in bundled.FAMILIES.items() if is_offered.get(family, True)}


def cards(family: str) -> None:
    st.markdown(_NOTES.get(family, _INTRODUCTION))
    presets = [preset for preset in all_presets() if preset.family == family]
    recommended = presets[0]
    _row_of_cards([preset for preset in presets if preset.main], recommended)
    with st.expander("Baselines and more presets", type="compact"):
        _row_of_cards([preset for preset in presets if not preset.main], recommended)


def for_editing(preset: Preset) -> CampaignSettings:
    """A preset's settings without its name, and without a referee and profile that suit only its own data."""
    settings = preset.settings
    changes: dict[str, str | None] = {"name": ""}
    if bundled.family_of(settings.model, settings.data):
        changes |= {"referee": "auto", "profile_data": None}
    return settings.model_copy(update=changes)


def _row_of_cards(presets: list[Preset], recommended: Preset) -> None:
    for column, preset in zip(st.columns(_CARDS_IN_A_ROW), presets, strict=False):
        with column.container(border=True, key=f"preset-{preset.name}", gap="xsmall", height="stretch"):
            _card(preset, is_recommended=preset is recommended)


def _card(preset: Preset, is_recommended: bool) -> None:
    title = preset.settings.name
    st.image(data_url(preset.picture.read_bytes()), width="stretch", alt=f"Results of {title}")
    st.markdown(f"**{title}**", help=preset.description)
    with st.container(horizontal=True, gap="xsmall"):
        starting.button(
            "Start", lambda: preset.settings, primary=is_recommended, key=f"start-{preset.name}", width="stretch"
        )
        st.button(
            "Customise",
            key=f"edit-{preset.name}",
            on_click=starting.fill_campaign_form,
            args=(for_editing(preset), title),
        )
