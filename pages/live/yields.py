"""What each mutator has brought in so far.

The table is markup of our own, because `st.table` has no bars and would load pandas before Live could finish drawing.
"""

from html import escape
from typing import Any

import streamlit as st

from fuzzlens.presentation.summary import mutator_yields
from fuzzlens.records import Setup
from fuzzlens.runs import CampaignStore

_LONGEST_BAR = 64  # pixels


def yields(store: CampaignStore, setup: Setup) -> None:
    operator = store.settings.strategy.operator
    hint = "An input is credited to the last step that made it. Gained: inputs that raised the guide."
    # The height is that of the neuron map's heading, which is beside this one.
    with st.container(horizontal=True, vertical_alignment="center", height=38, border=False):
        st.subheader(f"Yield per {operator}", help=hint)
    found = "confirmed" if setup.referee else "findings"
    rows = sorted(mutator_yields(store), key=lambda row: row[found], reverse=True)
    most_found = max(1, rows[0][found])
    titles = (operator.title(), "Inputs", "Invalid", "Gained", "Failures", found.title())
    head = "".join(f"<th>{escape(title)}</th>" for title in titles)
    body = "".join(_table_row(row, row[found], most_found) for row in rows)
    st.html(f'<table class="fl-yields"><tr>{head}</tr>{body}</table>')


def _table_row(row: dict[str, Any], found: int, most_found: int) -> str:
    inputs = max(1, row["inputs"])
    bar = f'<span style="width:{round(_LONGEST_BAR * found / most_found)}px"></span>'
    cells = (
        escape(row["mutator"]),
        f"{row['inputs']:,}",
        f"{row['invalid'] / inputs:.0%}",
        f"{row['gains'] / inputs:.0%}",
        f"{row['failures']:,}",
        f"{bar}{found:,}",
    )
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
