"""Handing an entry that a dialog has just added over to the select box that should show it."""

import streamlit as st

from fuzzlens import library

MAX_NAME = 80  # characters


def choose_and_close(entry: library.Entry) -> None:
    """Closes the dialog, by drawing the whole page again."""
    st.session_state[f"added-{entry.kind}"] = entry.source
    st.rerun()


def just_added(kind: library.Kind) -> str | None:
    """The source of the entry that was just added, if one was. It says so only once."""
    return st.session_state.pop(f"added-{kind}", None)
