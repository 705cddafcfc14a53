"""What Learn shows. The sliders, the pen and the games are play, and stay in the session."""

from typing import Literal

from pydantic import NonNegativeInt

from pages.components.address import Address


class LearnAddress(Address):
    resets = {"view": ("neuron",), "model": ("neuron",)}  # noqa: RUF012

    view: Literal["playground", "boundary", "criteria", "step", "attacks", "cheat", "strategies", "caveat"] = (
        "playground"
    )
    model: str = "lenet5"
    data: str = "mnist:test"
    neuron: NonNegativeInt | None = None  # counted across all layers
