"""Pictures on a page. Each is a lossless PNG, and a small one is drawn with crisp pixels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import streamlit as st

from fuzzlens.pictures import data_url, is_photograph
from fuzzlens.text import class_name
from pages.components import markup
from pages.components.messages import as_text

THUMBNAIL_SIDE = 160
_ENLARGED_SIDE = 640
_FIGURE_GAP = 15  # pixels between Streamlit's columns


@dataclass(frozen=True)
class LargePicture:
    """A large picture with a heading and a caption. One figure on a page may be `marked` with an outline."""

    image: np.ndarray
    heading: str
    caption: str = ""
    marked: bool = False


@dataclass(frozen=True)
class Tile:
    """A small picture with a caption, which is red if it reports something `wrong`."""

    image: np.ndarray
    caption: str
    wrong: bool = False


def picture(image: np.ndarray, alt: str, caption: str | None = None) -> None:
    """A uint8 H×W×C image, as wide as its container. `caption` is Markdown."""
    if not is_photograph(image.shape):
        # A browser would blur the pixels when it enlarges them.
        factor = _ENLARGED_SIDE // max(image.shape[:2])
        image = image.repeat(factor, axis=0).repeat(factor, axis=1)
    # Given anything but a URL, st.image makes a JPEG of it.
    st.image(data_url(image), caption, width="stretch", alt=alt)


def figures(items: Sequence[LargePicture], width: int = 280) -> None:
    """Figures side by side and centred, each at most `width` pixels wide."""
    total_width = len(items) * (width + _FIGURE_GAP) - _FIGURE_GAP
    columns = st.container(horizontal_alignment="center").columns(len(items), width=total_width)
    for column, figure in zip(columns, items, strict=True):
        with column.container(key="marked-figure" if figure.marked else None):
            picture(figure.image, figure.heading, f"**{as_text(figure.heading)}**  \n{as_text(figure.caption)}")


def sheet(tiles: Iterable[Tile], columns: int) -> None:
    """A dense grid of pictures that are only to be looked at."""
    markup.draw("sheet", tiles, columns)


def answer_caption(label: int, prediction: int, class_names: Sequence[str]) -> str:
    """The label, and the model's answer if that differs. Numbers fit on one line, as in `7 → 1`; names take two."""
    if label == prediction:
        return class_name(label, class_names)
    if class_names:
        return f"{class_names[label]}\n→ {class_name(prediction, class_names)}"
    return f"{label} → {prediction}"


def sample_sheet(
    images: np.ndarray, labels: Iterable[int], predictions: np.ndarray, class_names: Sequence[str], columns: int
) -> None:
    tiles = [
        Tile(image, answer_caption(label, prediction, class_names), wrong=label != prediction)
        for image, label, prediction in zip(images, labels, predictions, strict=True)
    ]
    sheet(tiles, columns)
