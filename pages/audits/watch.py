"""One audit: its sentences, and a view of each thing that it looks for."""

from functools import partial

import streamlit as st

from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.sentences import left_out
from fuzzlens.audits.store import AuditStore
from fuzzlens.runs import control
from fuzzlens.views.view import View
from pages.audits import inspector, views
from pages.audits.address import VIEWS, AuditAddress
from pages.audits.shortcuts import shortcuts
from pages.components import layout, markup, subjects, watching
from pages.components.messages import as_text

_DRAW = {
    "shortcuts": shortcuts,
    "mistakes": views.mistakes,
    "labels": views.labels,
    "copies": views.copies,
    "groups": views.groups,
    "colour": views.colour_and_border,
}


def watch(address: AuditAddress, store: AuditStore) -> None:
    with layout.row():
        st.title("Audit", width="content")
        subjects.link_to_model(store)
        watching.header(store)
    results = AuditResults.read(store)
    may_have_shortcut = control.status(store).state.active or (results and results.shortcuts)
    first_view = "shortcuts" if may_have_shortcut else "mistakes"
    address = address.settle(run=store.id, view=address.view if address.view in VIEWS else first_view)
    watching.watch(store, partial(_results, address, store))
    if results:
        inspector.show_if_asked(results, address)


def _results(address: AuditAddress, store: AuditStore, view: View) -> None:
    results = AuditResults.read(store)
    if results is None:
        return
    markup.draw("verdict", view)
    address.switch("view", "View", {name: _title(results, name) for name in VIEWS})
    _DRAW[address.view](results, address)
    if sentences := left_out(results):
        st.caption(as_text(" ".join(sentences)))


def _title(results: AuditResults, view: str) -> str:
    causes = results.causes
    counts = {
        "shortcuts": len(results.shortcuts),
        "mistakes": results.mistakes,
        "labels": len(results.open_suspects()),
        "copies": len(causes.leaks or ()),
        "groups": len(causes.groups or ()),
    }
    count = counts.get(view)
    return f"{VIEWS[view]} ({count:,})" if count else VIEWS[view]
