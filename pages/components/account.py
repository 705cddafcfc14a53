"""The account of what a run or a health check tested."""

from collections.abc import Sequence
from html import escape

import streamlit as st

from fuzzlens.presentation import account
from fuzzlens.records import Fact
from fuzzlens.text import printable


def what_was_tested(facts: Sequence[Fact]) -> None:
    """A folded list of the facts, with the doubtful ones marked."""
    if not facts:
        return
    rows = []
    for name, section in account.sections(facts).items():
        if name:
            rows.append(f"<h4>{escape(name)}</h4>")
        for fact in section:
            style = "fl-doubtful" if fact.doubtful else ""
            rows.append(f'<dt class="{style}">{escape(fact.topic)}</dt><dd>{escape(fact.text)}</dd>')
    with st.expander("What was tested"):
        st.html(printable(f'<dl class="fl-account">{"".join(rows)}</dl>'))
