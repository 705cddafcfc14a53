"""The address of Compare's Diff view."""

from typing import ClassVar

from pydantic import Field

from pages.components.image_inspector import ImageAddress


class DiffAddress(ImageAddress):
    """One part of a diff, as in `cell=fog:3` or `cell=fog&class=7`; or the form for a `new` diff of a model."""

    resets: ClassVar = dict.fromkeys(("cell", "label", "fixed"), ("image", "page"))

    view: str = ""
    new: bool = False
    cell: str = ""
    label: str = Field("", alias="class")
    fixed: bool = False
    large: bool = False
