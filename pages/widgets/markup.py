"""Small pieces of HTML. All text is escaped here, and every picture is a lossless PNG drawn with crisp pixels."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import streamlit as st

from fuzzlens.export import to_png


def is_photograph(shape: Sequence[int]) -> bool:
    """Whether it has too many pixels for each to be worth seeing."""
    return max(shape[:2]) > 64


def data_url(picture: np.ndarray | bytes, side: int | None = None) -> str:
    """For a uint8 H×W×C array, shrunk if it exceeds `side`, or a PNG file's bytes. `st.image` would make a JPEG."""
    content = picture if isinstance(picture, bytes) else to_png(picture, side)
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def image(picture: np.ndarray | bytes, alt: str, side: int | None = None) -> str:
    smooth = " fl-smooth" if isinstance(picture, bytes) or is_photograph(picture.shape) else ""
    return f'<img class="fl-pixels{smooth}" src="{data_url(picture, side)}" alt="{escape(alt)}">'


@dataclass(frozen=True)
class Stat:
    label: str
    value: str
    note: str
    help: str = ""
    lead: bool = False


def stats(items: Iterable[Stat]) -> None:
    tiles = "".join(
        f'<div class="{"fl-lead" if item.lead else ""}" title="{escape(item.help)}"><dt>{escape(item.label)}</dt>'
        f"<dd>{escape(item.value)}<small>{escape(item.note)}</small></dd></div>"
        for item in items
    )
    st.html(f'<dl class="fl-stats">{tiles}</dl>')


def figures(items: Iterable[tuple[np.ndarray, str, str]]) -> None:
    """Pictures side by side, each with a heading and a caption."""
    parts = "".join(
        f"<figure>{image(picture, heading)}<figcaption><b>{escape(heading)}</b>{escape(caption)}</figcaption></figure>"
        for picture, heading, caption in items
    )
    st.html(f'<div class="fl-figures">{parts}</div>')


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
