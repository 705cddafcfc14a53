"""The cards of the bundled presets, each to start as it is or to customise in the form."""

from functools import cache

import streamlit as st

from fuzzlens.campaign import presets as campaign_presets
from fuzzlens.campaign.presets import Preset
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.paths import in_classroom
from fuzzlens.pictures import data_url
from fuzzlens.settings import bundled
from pages.components import layout, navigation, starting

_CARDS_IN_A_ROW = 6
_WITHOUT_A_CARD = ("cifar10-fuzzgan",)  # about half of its findings show nothing that can be named
_INTRODUCTIONS = {
    "mnist": "FuzzLens changes images slightly until the model misreads them, "
    "then checks that each still shows its label.",
    "cifar10": "A slim VGG-11 on CIFAR-10's small colour photographs, with a residual network as referee.",
    "imagenet": "ResNet-18 on four sample photographs, checked by ResNet-50. The first start downloads both (150 MB).",
}


@cache
def all_presets() -> list[Preset]:
    """Read once, since reading them would take a third of every run of the page."""
    return campaign_presets.presets()


def choose_family() -> str:
    families = dict(bundled.FAMILIES)
    if in_classroom():
        del families["imagenet"]  # its models are downloads
    return layout.switch("Presets for", families, key="family", persist_state="session")


def cards(family: str) -> None:
    with layout.row():
        st.markdown(_INTRODUCTIONS[family], width="stretch")
        navigation.link("library", "Assess your own images" if in_classroom() else "Assess your own model")
    presets = [preset for preset in all_presets() if preset.family == family and preset.name not in _WITHOUT_A_CARD]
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
    st.markdown(f"**{title}** :violet-badge[Start here]" if is_recommended else f"**{title}**")
    st.caption(preset.description)
    with st.container(horizontal=True):
        starting.button(
            "Start", lambda: preset.settings, primary=is_recommended, key=f"start-{preset.name}", width="stretch"
        )
        st.button(
            "Customise",
            key=f"edit-{preset.name}",
            on_click=starting.fill_campaign_form,
            args=(for_editing(preset), title),
        )
