"""The Shortcuts view: one patch with its proof, above the patch of each class."""

from dataclasses import replace

import streamlit as st

from fuzzlens.audits import take_home
from fuzzlens.audits.records import PatchTest, PatchVerdict
from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.sentences import patch_sentence
from fuzzlens.audits.view import harm_table, patch_card, patch_pictures, proof_table
from fuzzlens.paths import in_classroom
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.views.view import Gallery
from pages.audits.address import AuditAddress
from pages.components import layout, markup, navigation, starting
from pages.components.messages import as_text


def shortcuts(results: AuditResults, address: AuditAddress) -> None:
    patch = address.chosen_patch(results)
    if patch:
        _proof(results, address, patch)
    if results.patches:
        st.subheader("The most suspicious patch of each class")
        cards = Gallery([patch_card(results, test) for test in results.patches], "cards")
        chosen = patch.key if patch else ""
        markup.pick_in(cards, key="patches", chosen=chosen, on_pick=lambda pick: address.toggle(patch=pick))
    st.caption("To test a suspicion of your own, open any image under Mistakes, and draw a box on it.")


def _proof(results: AuditResults, address: AuditAddress, test: PatchTest) -> None:
    places, *changes = patch_pictures(results, test)
    left, right = st.columns([58, 42], gap="large")
    with left:
        if picked := markup.pick_in(places, key="places"):
            address.go(image=picked)
        for gallery in changes:
            st.markdown(f"**{gallery.title}**", help=gallery.caption)
            markup.show(replace(gallery, caption=""))
    with right:
        st.markdown(as_text(patch_sentence(results, test)))
        for table in filter(None, [proof_table(results, test), harm_table(results, test)]):
            markup.show(table)
        if test.verdict == PatchVerdict.SHORTCUT:
            _what_next(results)


def _what_next(results: AuditResults) -> None:
    store = results.store
    with layout.row():
        if results.setup.can_be_trained and results.setup.is_labelled:
            navigation.link("repair", "Train it out", source=store.id)
        if not store.in_memory and not in_classroom():
            starting.button(
                "Score it as a condition",
                lambda: ScorecardSettings.like(store.settings, conditions=[take_home.condition_of(results)]),
                primary=False,
                help="Paste the mark into every image. Export saves it for diffs and gates.",
            )
