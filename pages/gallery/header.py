"""The parts of the Gallery's top row."""

from functools import partial

import streamlit as st

from fuzzlens import export
from fuzzlens.presentation import sentences
from fuzzlens.runs import CampaignStore, Selection, control, reviews, weakness_groups
from fuzzlens.text import plural
from pages.components import layout

_EXPORTS = {
    "html": "Report to send (.html)",
    "zip": "PNG images with a table (.zip)",
    "npz": "NumPy arrays (.npz)",
    "csv": "Table only (.csv)",
}


def headline(store: CampaignStore) -> None:
    counts = store.counts()
    weaknesses = sentences.weaknesses_text(len(weakness_groups.discoveries(store)))
    text = f"**{weaknesses}** in {sentences.counts_sentence(counts)}"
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
        for extension, label in _EXPORTS.items():
            content = partial(export.export_bytes, store, extension, selection)
            layout.download_button(label, content, f"fuzzlens-{store.id}.{extension}", width="stretch")
