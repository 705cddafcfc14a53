"""What the Models and the Replay view have in common: the box with the verdict, and an answer under a picture."""

from collections.abc import Sequence
from html import escape

import streamlit as st

from fuzzlens.text import printable


def verdict_box(headline: str, subtitle: str, sentences: Sequence[str], colour: str) -> None:
    """`colour` is CSS, for the stripe at its edge."""
    items = "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)
    heading = f"<h2>{escape(headline)}</h2><small>{escape(subtitle)}</small>"
    st.html(printable(f'<div class="fl-verdict" style="border-color:{colour}">{heading}<ul>{items}</ul></div>'))


def answer_line(who: str, answer: str, *, is_wrong: bool) -> str:
    """The markup of a line such as `new: cat`, which is red if the answer is wrong."""
    text = escape(f"{who}: {answer}")
    return f'<span class="{"fl-wrong" if is_wrong else ""}" title="{text}">{text}</span>'
