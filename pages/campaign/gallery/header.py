"""The parts of the Gallery's top row."""

from functools import partial

import streamlit as st

from fuzzlens.campaign import freezing, reviews, sentences
from fuzzlens.campaign.api import Run
from fuzzlens.campaign.measuring.record import main_weaknesses
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import discoveries
from fuzzlens.runs import control
from fuzzlens.suites.file import ENDING
from fuzzlens.suites.manifest import MAX_CASES
from fuzzlens.text import plural
from pages.components import layout


def headline(store: CampaignStore) -> None:
    counts = store.counts()
    main = len(main_weaknesses(store))
    weaknesses = plural(main, "main weakness") if main else sentences.weaknesses_text(len(discoveries(store)))
    text = f"**{weaknesses}**{'.' if main else ' in'} {sentences.counts_sentence(counts)}"
    text += " (amber)." if counts.doubtful else "."
    reviewed = reviews.tally(store.folder)
    if reviewed.real or reviewed.not_real:
        text += f"  \n:small[{reviewed.sentence}]"
    st.markdown(text, width="stretch")


def refresh_button(store: CampaignStore) -> None:
    """Any click draws the page again, so the button needs no action."""
    if control.status(store).state.active:
        st.button("Refresh", icon=":material/refresh:", help="This campaign is still finding more.")


def export_menu(store: CampaignStore, selection: Selection, count: int) -> None:
    with st.popover(f"Export {plural(count, 'finding')}", icon=":material/download:", disabled=count == 0):
        for ending, (title, content) in Run(store).formats(selection).items():
            if ending != ENDING:
                layout.download_button(f"{title} ({ending})", content, f"fuzzlens-{store.id}{ending}", width="stretch")
        _suite_button(store, selection)


def _suite_button(store: CampaignStore, selection: Selection) -> None:
    cases = store.findings.count(freezing.without_doubtful(selection))
    hint = (
        f"{plural(cases, 'case')}, to replay on any model. Doubtful findings are left out unless you filter for them."
    )
    if cases > MAX_CASES:
        hint = f"A suite holds at most {MAX_CASES:,} findings. Filter them first."
    layout.download_button(
        f"Suite to replay ({ENDING})",
        partial(freezing.to_bytes, store, selection),
        f"fuzzlens-{store.id}{ENDING}",
        width="stretch",
        help=hint,
        disabled=not 0 < cases <= MAX_CASES,
    )
