"""The inspector's layout: the review bar, the picture with its verdict, and the tabs."""

from collections.abc import Callable

import streamlit as st

from fuzzlens.campaign.export import png_name
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.pictures import data_url, is_photograph, to_png
from fuzzlens.records import NO_SEED, Finding, Setup
from pages.campaign.inspector import address, model_views
from pages.campaign.inspector.review_bar import review_bar
from pages.campaign.inspector.what_happened import what_happened
from pages.components import custom, layout, pictures
from pages.components.messages import as_text, explained

DrawTab = Callable[[CampaignStore, Setup, Finding], None]
_VIEWS: dict[str, DrawTab] = {
    "What happened": what_happened,
    "Step by step": model_views.step_by_step,
    "Where it looks": model_views.where_it_looks,
    "Neurons": model_views.neurons,
    "Shrink": model_views.shrink,
    "Reproduce": model_views.reproduce,
}
_NEED_A_SEED = ("Step by step", "Shrink")
_REVIEW_TITLES = {"confirmed": "You marked it real", "doubtful": "You marked it not real"}
_LONGEST_ID = 18  # digits, which SQLite's integers can hold


def show_if_asked(store: CampaignStore, selection: Selection) -> None:
    """Opens the finding that the URL names, if it names one. Next and Previous move through `selection`."""
    asked = st.query_params.get(address.PARAMETER)
    if asked is None:
        return
    setup = store.setup()
    finding = None
    if asked.isdecimal() and len(asked) <= _LONGEST_ID:
        finding = store.findings.get(int(asked))
    if finding is None or setup is None:
        st.toast(as_text(f"This run has no finding {asked[:20]!r}."))
        address.close_finding()
        return
    title = f"Finding {finding.id}: {setup.class_name(finding.label)} read as {setup.class_name(finding.prediction)}"
    as_dialog = st.dialog(as_text(title), width="large", on_dismiss=address.close_finding)
    as_dialog(_contents)(store, setup, finding, selection)


def _contents(store: CampaignStore, setup: Setup, finding: Finding, selection: Selection) -> None:
    custom.run_script("release_focus")
    review_bar(store, finding, selection)
    left, right = st.columns([29, 71], gap="medium")
    with left:
        _picture(store, finding)
        _verdict(finding, setup)
        layout.download_button(
            "Download PNG",
            to_png(finding.image),
            png_name(finding),
            mime="image/png",
            icon=":material/download:",
            help="Lossless, so the model misreads the file too.",
        )
    titles = [title for title in _VIEWS if finding.seed_id != NO_SEED or title not in _NEED_A_SEED]
    with right:
        title, tab = layout.open_tab(titles, key="inspector-tab")
    with tab, explained():
        _VIEWS[title](store, setup, finding)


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
