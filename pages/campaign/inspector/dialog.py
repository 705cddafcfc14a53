"""The inspector's layout: the review bar, the picture with its verdict, and the tabs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import streamlit as st

from fuzzlens.campaign.export import png_name
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.pictures import data_url, is_photograph, to_png
from fuzzlens.records import NO_SEED, Finding, Setup
from pages.campaign.address import FindingAddress
from pages.campaign.inspector import model_views
from pages.campaign.inspector.review_bar import review_bar
from pages.campaign.inspector.what_happened import what_happened
from pages.components import custom, layout, pictures
from pages.components.messages import as_text, explained


class _Tab(NamedTuple):
    """One that `is_wide` shows the seed and the finding itself."""

    title: str
    draw: Callable[[CampaignStore, Setup, Finding], None]
    needs_seed: bool = False
    is_wide: bool = False


_REVIEW_TITLES = {"confirmed": "You marked it real", "doubtful": "You marked it not real"}


def _tabs(address: FindingAddress) -> dict[str, _Tab]:
    return {
        "": _Tab("What happened", what_happened),
        "steps": _Tab("Step by step", model_views.step_by_step, needs_seed=True),
        "heat": _Tab("Where it looks", model_views.where_it_looks),
        "neurons": _Tab("Neurons", partial(model_views.neurons, address), is_wide=True),
        "boundary": _Tab("Boundary", model_views.boundary, needs_seed=True, is_wide=True),
        "shrink": _Tab("Shrink", model_views.shrink, needs_seed=True),
        "reproduce": _Tab("Reproduce", model_views.reproduce),
    }


def show_if_asked(address: FindingAddress, store: CampaignStore, ids: Sequence[int]) -> None:
    """Opens the address's finding, if it has one. Next and Previous move through `ids`."""
    if address.finding is None:
        return
    setup = store.setup()
    finding = store.findings.get(address.finding)
    if finding is None or setup is None:
        st.toast(f"This run has no finding {address.finding}.")
        address.settle(finding=None)
        return
    title = f"Finding {finding.id}: {setup.class_name(finding.label)} read as {setup.class_name(finding.prediction)}"
    as_dialog = st.dialog(as_text(title), width="large", on_dismiss=lambda: address.go(finding=None, tab=None))
    as_dialog(_contents)(address, store, setup, finding, ids)


def _contents(
    address: FindingAddress, store: CampaignStore, setup: Setup, finding: Finding, ids: Sequence[int]
) -> None:
    address = address.read()
    tabs = _tabs(address)
    titles = {name: tab.title for name, tab in tabs.items() if finding.seed_id != NO_SEED or not tab.needs_seed}
    if address.tab not in titles:
        address = address.settle(tab="")
    tab = tabs[address.tab]
    custom.run_script("release_focus")
    review_bar(address, store, finding, ids)
    with address.tabs("tab", titles, in_dialog=True):
        place = st.container()
        if not tab.is_wide:
            left, place = st.columns([27, 73], gap="medium")
            with left:
                _picture(store, finding)
                _verdict(finding, setup)
                layout.download_button("Download PNG", to_png(finding.image), png_name(finding), mime="image/png")
        with place, explained():
            tab.draw(store, setup, finding)


def _picture(store: CampaignStore, finding: Finding) -> None:
    """The finding laid over its seed, with a slider that wipes from one to the other."""
    if finding.seed_id == NO_SEED:
        pictures.picture(finding.image, "The result")
        return
    seed = store.seed(finding.seed_id)
    data = {"seed": data_url(seed.image), "result": data_url(finding.image), "smooth": is_photograph(seed.image.shape)}
    custom.mount("wipe", data, key="wipe")


def _verdict(finding: Finding, setup: Setup) -> None:
    title = _REVIEW_TITLES[finding.review] if finding.review else finding.verdict.title()
    text = f"**{title}.** {as_text(_referees_opinion(finding, setup))}"
    if finding.verdict == "confirmed":
        st.success(text)
    elif finding.verdict == "doubtful":
        st.warning(text)
    else:
        st.info(text)


def _referees_opinion(finding: Finding, setup: Setup) -> str:
    label = setup.class_name(finding.label)
    if finding.referee_verdict == "waiting":
        if finding.superseded_by:
            return "A later finding took its place, and the referee judges only that one."
        return "The referee has not judged it yet."
    if finding.referee_prediction is None:
        return "This run had no referee."
    if finding.referee_verdict == "unchecked":
        return f"The referee cannot judge {label}, so look at it yourself."
    opinion = f"The referee, a second model, is {finding.referee_confidence:.1%} sure of {label}"
    if finding.referee_prediction == finding.label:
        return f"{opinion}."
    return f"{opinion}, and reads it as {setup.class_name(finding.referee_prediction)}."
