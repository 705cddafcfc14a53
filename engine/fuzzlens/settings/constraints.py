"""How far an image may stray from its seed and still count."""

from typing import Annotated

from fuzzlens.settings.components import Component
from fuzzlens.settings.numbers import GREY_LEVEL, Number


class ConstraintSettings(Component):
    """The parameters of one constraint."""

    family = "constraint"


class AlphaBetaSettings(ConstraintSettings):
    """A few pixels may change freely, or any number of them slightly."""

    name = "alpha-beta"
    title = "DeepHunter's α/β rule"
    alpha: Annotated[float, Number(0, 1)] = 0.02
    """Fewer than this share of the pixel values may change by any amount."""
    beta: Annotated[float, Number(GREY_LEVEL, 1, pixels=True)] = 0.2
    """Otherwise every change must stay below this share of the pixel range."""


class LinfSettings(ConstraintSettings):
    """No pixel may change by more than eps."""

    name = "linf"
    title = "L∞ ball"
    eps: Annotated[float, Number(GREY_LEVEL, 1, pixels=True)] = 0.2
    """The most that a pixel may change, as a share of the pixel range."""


class L2Settings(ConstraintSettings):
    """The Euclidean length of the whole change is limited."""

    name = "l2"
    title = "L2 ball"
    radius: Annotated[float, Number(GREY_LEVEL, 1000)] = 3.0
    """The greatest length, with pixels running from 0 to 1."""


class UnconstrainedSettings(ConstraintSettings):
    """Every image counts, so only the referee checks that it still shows its label."""

    name = "none"
    title = "No constraint"
