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
from pages.audits.form import audit_dialog
from pages.audits.shortcuts import shortcuts
from pages.components import layout, markup, watching
from pages.components.messages import as_text

_DRAW = {
    "shortcuts": shortcuts,
    "mistakes": views.mistakes,
    "labels": views.labels,
    "copies": views.copies,
    "groups": views.groups,
    "colour": views.colour_and_border,
}


def watch(store: AuditStore) -> None:
    with layout.row():
        st.title("Audit", width="content")
        watching.header(store)
        wants_another = st.button("New", icon=":material/add:", help="Start another audit.")
    is_active = control.status(store).state.active
    watching.watch(store, partial(_results, store, is_active))
    if wants_another:
        audit_dialog()
    elif results := AuditResults.read(store):
        inspector.show_if_asked(results, AuditAddress.read(results, is_active=is_active))


def _results(store: AuditStore, is_active: bool, view: View) -> None:
    results = AuditResults.read(store)
    if results is None:
        return
    markup.draw("verdict", view)
    address = AuditAddress.read(results, is_active=is_active)
    key = f"audit-view-{address.view}"
    st.session_state[key] = address.view
    st.segmented_control(
        "View",
        VIEWS,
        format_func=partial(_title, results),
        required=True,
        label_visibility="collapsed",
        key=key,
        on_change=lambda: st.query_params.update(view=st.session_state[key]),
    )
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
