"""What the dialogs that show one unchanged image share: their address, moving on, and where a model looks."""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np
import streamlit as st
from pydantic import NonNegativeInt, PositiveInt

from fuzzlens.pictures import with_heat
from pages.components import custom
from pages.components.address import Address
from pages.components.messages import as_text
from pages.components.pictures import LargePicture
from pages.components.subjects import SubjectAddress

if TYPE_CHECKING:
    from fuzzlens.models import Classifier


class ImageAddress(SubjectAddress):
    """`image` is the row that is open, and `page` that of the grid behind it."""

    image: NonNegativeInt | None = None
    page: PositiveInt = 1


def show_if_asked(
    address: ImageAddress, known: Collection[int], title_of: Callable[[int], str], draw: Callable[[int], None]
) -> None:
    """Opens the address's image, if it is one of the `known` rows."""
    row = address.image
    if row is None:
        return
    if row not in known:
        st.toast(f"This run has no image {row}.")
        address.settle(image=None)
        return

    def contents() -> None:
        custom.run_script("release_focus")
        draw(row)

    st.dialog(as_text(title_of(row)), width="large", on_dismiss=lambda: address.go(image=None))(contents)()


def move_buttons(address: Address, field: str, ids: Sequence[int]) -> int:
    """Previous and Next, which move `field` through `ids`, and the position. Returns the next id, or the last."""
    current = getattr(address, field)
    place = ids.index(current) if current in ids else -1
    previous = ids[place - 1] if place > 0 else None
    following = ids[place + 1] if place + 1 < len(ids) else None
    for label, shortcut, target in (("Previous", "Left", previous), ("Next", "Right", following)):
        if st.button(label, shortcut=shortcut, disabled=target is None) and target is not None:
            address.go(**{field: target})
    st.caption(f"{place + 1:,} of {len(ids):,}" if place >= 0 else "", width=100)
    return current if following is None else following


def heat_map(model: "Classifier", image: np.ndarray, target: int, heading: str) -> LargePicture:
    """What speaks for the class `target`. Its caption is the method."""
    from fuzzlens.campaign.inspection.explain import attention

    looked = attention(model, image, target)
    return LargePicture(with_heat(image, looked.heat), heading, looked.method)
