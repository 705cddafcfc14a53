"""The address of Compare's Studies view."""

from typing import ClassVar

from pages.components.address import Address


class StudyAddress(Address):
    """A study under one `measure`, for one `model` or all, with one `line` of its grid in detail; or a `new` one."""

    resets: ClassVar = {"measure": ("line",)}

    view: str = ""
    new: bool = False
    measure: str = ""
    model: str = ""
    line: str = ""
