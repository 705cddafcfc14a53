"""Numbers on a page: tables, tiles with headline figures, and bars. All text is escaped here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

import streamlit as st

from fuzzlens.records import Top
from pages.components.messages import as_text

Tone = Literal["right", "wrong", "neutral"]


@dataclass(frozen=True)
class Stat:
    """A headline figure, with a note under it. The `lead` one is highlighted."""

    label: str
    value: str
    note: str
    help: str = ""
    lead: bool = False


@dataclass(frozen=True)
class Bar:
    """A named bar with its value as `text`. `share` is its length, from 0 to 1."""

    name: str
    share: float
    text: str
    tone: Tone = "neutral"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, numeric: bool = True) -> None:
    """A table of plain text. If it is `numeric`, all columns but the first are aligned to the right."""
    import pandas as pd  # only here, since it takes most of a second and many pages have no table

    cells = [[as_text(cell) for cell in row] for row in rows]
    frame = pd.DataFrame(cells, columns=[as_text(title) for title in header])
    styler = frame.style
    if numeric:
        # Streamlit sets each cell's alignment in its style attribute, which only !important overrides.
        styler.set_table_styles([{"selector": "tr > :not(:first-child)", "props": "text-align: right !important"}])
    st.table(styler, border="horizontal", hide_index=True)


def stats(items: Iterable[Stat]) -> None:
    """A row of tiles. `st.metric` is two thirds taller, which would push Live's chart off a projector's screen."""
    tiles = []
    for stat in items:
        style = "fl-lead" if stat.lead else ""
        term = f"<dt>{escape(stat.label)}{_hint(stat.help)}</dt>"
        definition = f"<dd>{escape(stat.value)}<small>{escape(stat.note)}</small></dd>"
        tiles.append(f'<div class="{style}">{term}{definition}</div>')
    st.html(f'<dl class="fl-stats">{"".join(tiles)}</dl>')


def _hint(text: str) -> str:
    """A question mark that shows `text` on hover or focus."""
    if not text:
        return ""
    return f'<span class="fl-hint" tabindex="0" role="note" aria-label="{escape(text)}">?</span>'


def bars(title: str, items: Iterable[Bar]) -> None:
    lines = []
    for bar in items:
        name = f'<span title="{escape(bar.name)}">{escape(bar.name)}</span>'
        track = f'<i><i class="{bar.tone}" style="width:{min(1, bar.share):.1%}"></i></i>'
        lines.append(f"{name}{track}<b>{escape(bar.text)}</b>")
    st.html(f'<div class="fl-bars"><strong>{escape(title)}</strong>{"".join(lines)}</div>')


def top_five(top: Top, label: int | None, class_name: Callable[[int], str], title: str = "") -> None:
    """The model's likeliest classes as bars. If there is a label, its bar is green and a wrong answer's red."""
    prediction, _ = top[0]
    items = []
    for number, probability in top:
        name = class_name(number)
        tone: Tone = "neutral"
        if number == label:
            name += " ✓"
            tone = "right"
        elif number == prediction and label is not None:
            tone = "wrong"
        items.append(Bar(name, probability, f"{probability:.1%}", tone))
    bars(title, items)
