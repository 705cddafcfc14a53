"""Small pieces of HTML. All text is escaped here, and every picture is a lossless PNG drawn with crisp pixels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import streamlit as st

from fuzzlens.pictures import data_url, is_photograph
from fuzzlens.records import Top


def image(picture: np.ndarray | bytes, alt: str, side: int | None = None) -> str:
    """`st.image` would make a JPEG of it."""
    smooth = " fl-smooth" if isinstance(picture, bytes) or is_photograph(picture.shape) else ""
    return f'<img class="fl-pixels{smooth}" src="{data_url(picture, side)}" alt="{escape(alt)}">'


def hint(text: str) -> str:
    """A question mark that explains on hover or focus."""
    return f'<span class="fl-hint" tabindex="0" role="note" aria-label="{escape(text)}">?</span>' if text else ""


@dataclass(frozen=True)
class Stat:
    label: str
    value: str
    note: str
    help: str = ""
    lead: bool = False


def stats(items: Iterable[Stat]) -> None:
    tiles = "".join(
        f'<div class="{"fl-lead" if item.lead else ""}"><dt>{escape(item.label)}{hint(item.help)}</dt>'
        f"<dd>{escape(item.value)}<small>{escape(item.note)}</small></dd></div>"
        for item in items
    )
    st.html(f'<dl class="fl-stats">{tiles}</dl>')


def figures(items: Iterable[tuple[np.ndarray, str, str]], width: int = 280, marked: int | None = None) -> None:
    """Pictures side by side, at most `width` pixels each, with a heading and a caption. One may be outlined."""
    parts = "".join(
        f'<figure class="{"fl-marked" * (place == marked)}">{image(picture, heading)}'
        f"<figcaption><b>{escape(heading)}</b>{escape(caption)}</figcaption></figure>"
        for place, (picture, heading, caption) in enumerate(items)
    )
    st.html(f'<div class="fl-figures" style="--fl-figure:{width}px">{parts}</div>')


def bars(title: str, rows: Iterable[tuple[str, float, str, str]]) -> None:
    """Each row is a name, a share of the full length, its text, and `right`, `wrong` or nothing for its colour."""
    lines = "".join(
        f'<span title="{escape(name)}">{escape(name)}</span>'
        f'<i><i class="{kind}" style="width:{min(1, share):.1%}"></i></i><b>{escape(text)}</b>'
        for name, share, text, kind in rows
    )
    st.html(f'<div class="fl-bars"><strong>{escape(title)}</strong>{lines}</div>')


def top_five(title: str, top: Top, label: int, name: Callable[[int], str]) -> None:
    kinds = ["right" if number == label else "" if place else "wrong" for place, (number, _) in enumerate(top)]
    rows = zip(top, kinds, strict=True)
    bars(
        title,
        ((name(number) + " ✓" * (number == label), share, f"{share:.1%}", kind) for (number, share), kind in rows),
    )


@dataclass(frozen=True)
class Bar:
    """A table cell with a bar before its text; `share` runs from 0 to 1."""

    text: str
    share: float


def table(header: Sequence[str], rows: Iterable[Sequence[str | Bar]], *, prose: bool = False) -> None:
    def cell(value: str | Bar) -> str:
        if isinstance(value, str):
            return f"<td>{escape(value)}</td>"
        return f'<td><span class="fl-bar" style="width:{round(64 * value.share)}px"></span>{escape(value.text)}</td>'

    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
    st.html(f'<table class="fl-table{" fl-prose" if prose else ""}"><tr>{head}</tr>{body}</table>')


def gallery(items: Iterable[tuple[np.ndarray, str, bool]], columns: int = 20) -> None:
    """Pictures that are only to be looked at, each with a caption and whether that marks something wrong."""
    tiles = "".join(
        f'<div class="{"fl-wrong" if wrong else ""}" title="{escape(caption)}">'
        f"{image(picture, caption, 160)}{escape(caption)}</div>"
        for picture, caption, wrong in items
    )
    st.html(f'<div class="fl-sheet" style="--fl-columns:{columns}">{tiles}</div>')


def answer_caption(label: int, prediction: int, names: Sequence[str]) -> str:
    """`7 → 1` on one line. Names take a line each."""
    if not names:
        return str(label) if label == prediction else f"{label} → {prediction}"
    return names[label] if label == prediction else f"{names[label]}\n→ {names[prediction]}"


def readings(
    images: np.ndarray, labels: np.ndarray, predictions: np.ndarray, columns: int, names: Sequence[str]
) -> None:
    """Pictures with the model's answers."""
    wrong = labels != predictions
    captions = (answer_caption(*pair, names) for pair in zip(labels, predictions, strict=True))
    gallery(zip(images, captions, wrong, strict=True), columns)
