"""The URL's `finding` parameter, which opens the inspector, so that every finding has a link."""

import streamlit as st

PARAMETER = "finding"


def open_finding(finding_id: int) -> None:
    """Ends this run of the page's script, and draws the page again with the finding open."""
    st.query_params[PARAMETER] = str(finding_id)
    st.rerun()


def close_finding() -> None:
    st.query_params.pop(PARAMETER, None)
