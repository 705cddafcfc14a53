"""Drawing a view's blocks, and the dashboard's own markup, from the templates in `assets/web`."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from fuzzlens.records import Fact
from fuzzlens.text import printable
from fuzzlens.views.html import environment
from fuzzlens.views.view import Block
from pages.components import custom
from pages.components.messages import as_text
from pages.components.titles import naming_fields

LARGE_SIDE = 320


def html(macro: str, *arguments: Any) -> str:
    """What a macro of `pages.html` writes. It escapes every text."""
    macros = environment(naming_fields).get_template("pages.html").module
    return printable(getattr(macros, macro)(*arguments))


def draw(macro: str, *arguments: Any) -> None:
    if (body := html(macro, *arguments)).strip():  # Streamlit refuses an empty one
        st.html(body)


def picker(macro: str, *arguments: Any, key: str, on_pick: Callable[[str], None] | None = None) -> str | None:
    """Markup with buttons. A pressed one's `data-pick` goes to `on_pick` before the rerun, and is returned."""
    return custom.mount("picker", {"html": html(macro, *arguments)}, key=key, on_event=on_pick)


def show(block: Block, *, side: int = 160) -> None:
    """A block and its caption. Its title is the page's to place."""
    draw("block", block, None, side)
    _caption(block)


def pick_in(
    block: Block, *, key: str, chosen: str = "", on_pick: Callable[[str], None] | None = None, side: int = 160
) -> str | None:
    """Like `show`, with a button for each part that has a pick."""
    picked = picker("block", block, chosen, side, key=key, on_pick=on_pick)
    _caption(block)
    return picked


def _caption(block: Block) -> None:
    if block.caption:
        st.caption(as_text(block.caption))


def what_was_tested(facts: Sequence[Fact]) -> None:
    """A folded list of the facts, with the doubtful ones marked."""
    if facts:
        with st.expander("What was tested"):
            draw("account", facts)
