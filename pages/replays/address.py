"""The address of the Replay view."""

from typing import ClassVar

from pydantic import NonNegativeInt, PositiveInt

from pages.components.address import Address


class ReplayAddress(Address):
    """The form for the findings of a `campaign`, or else a `result` with one of its weaknesses chosen."""

    resets: ClassVar = {"result": ("weakness", "page")}

    view: str = ""
    campaign: str = ""
    result: str = ""
    weakness: NonNegativeInt | None = None
    page: PositiveInt = 1
