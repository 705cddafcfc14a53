"""Small pieces of HTML. All text is escaped here, and every picture is a lossless PNG drawn with crisp pixels."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import streamlit as st

from fuzzlens.export import to_png


def data_url(picture: np.ndarray | bytes) -> str:
    """For a uint8 H×W×C array or a PNG file's bytes. `st.image` would re-encode either as JPEG."""
    content = picture if isinstance(picture, bytes) else to_png(picture)
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def image(picture: np.ndarray | bytes, alt: str) -> str:
    return f'<img class="fl-pixels" src="{data_url(picture)}" alt="{escape(alt)}">'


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
        f'<div class="{"fl-wrong" if wrong else ""}">{image(picture, caption)}{escape(caption)}</div>'
        for picture, caption, wrong in items
    )
    st.html(f'<div class="fl-sheet" style="--fl-columns:{columns}">{tiles}</div>')


def readings(images: np.ndarray, labels: np.ndarray, predictions: np.ndarray, columns: int) -> None:
    """Pictures with the model's answers."""
    wrong = labels != predictions
    captions = (f"{a} → {b}" if a != b else f"{a}" for a, b in zip(labels, predictions, strict=True))
    gallery(zip(images, captions, wrong, strict=True), columns)
