"""What the dialogs that show one unchanged image share: the URL's `image`, moving on, and where a model looks."""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np
import streamlit as st

from fuzzlens.pictures import with_heat
from pages.components import custom
from pages.components.messages import as_text
from pages.components.pictures import LargePicture

if TYPE_CHECKING:
    from fuzzlens.models import Classifier

_PARAMETER = "image"


def open_image(row: int) -> None:
    """Ends this run of the page's script, and draws the page again with the image open."""
    st.query_params[_PARAMETER] = str(row)
    st.rerun()


def close_image() -> None:
    st.query_params.pop(_PARAMETER, None)


def show_if_asked(known: Collection[int], title_of: Callable[[int], str], draw: Callable[[int], None]) -> None:
    """Opens the image that the URL names, if it is one of the `known` rows."""
    asked = st.query_params.get(_PARAMETER)
    if asked is None:
        return
    row = next((row for row in known if str(row) == asked), None)
    if row is None:
        st.toast(as_text(f"This run has no image {asked[:20]!r}."))
        close_image()
        return

    def contents() -> None:
        custom.run_script("release_focus")
        draw(row)

    st.dialog(as_text(title_of(row)), width="large", on_dismiss=close_image)(contents)()


def move_buttons(rows: Sequence[int], row: int) -> int:
    """Previous and Next through `rows`, and the position. Returns the next row, or this one at the end."""
    place = rows.index(row) if row in rows else None
    previous = rows[place - 1] if place else None
    following = rows[place + 1] if place is not None and place + 1 < len(rows) else None
    for label, shortcut, target in (("Previous", "Left", previous), ("Next", "Right", following)):
        if st.button(label, shortcut=shortcut, disabled=target is None) and target is not None:
            open_image(target)
    st.caption("" if place is None else f"{place + 1:,} of {len(rows):,}", width=100)
    return row if following is None else following


def heat_map(model: "Classifier", image: np.ndarray, target: int, heading: str) -> LargePicture:
    """What speaks for the class `target`. Its caption is the method."""
    from fuzzlens.campaign.inspection.explain import attention

    looked = attention(model, image, target)
    return LargePicture(with_heat(image, looked.heat), heading, looked.method)
