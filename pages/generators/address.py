"""The address of the Generator page."""

from typing import ClassVar

from pydantic import Field, NonNegativeInt

from pages.components.address import Address


class GeneratorAddress(Address):
    """`run` is the generator: a bundled one's name, or a training's id. The rest is what the Playground asks of it."""

    resets: ClassVar = {"layer": ("neuron",)}

    view: str = ""
    label: NonNegativeInt | None = None
    layer: str = ""
    neuron: NonNegativeInt | None = None
    noise: int = Field(0, ge=0, lt=2**31)
