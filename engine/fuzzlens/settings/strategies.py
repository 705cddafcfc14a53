"""The search strategies' parameters."""

from typing import Annotated, ClassVar, Literal

from fuzzlens.settings.base import Component
from fuzzlens.settings.numbers import Number

_Mutants = Annotated[int, Number(1, 1000, whole=True)]
_Depth = Annotated[int, Number(1, 100, whole=True)]


class StrategySettings(Component):
    family = "strategy"
    guided: ClassVar[bool] = True
    generates: ClassVar[bool] = False  # from noise, with no seeds, mutators or constraint
    defaults: ClassVar[dict[str, str]] = {}  # for campaign settings that the user leaves unset


class DeepHunterSettings(StrategySettings):
    """Mutates images, and keeps for further mutation those that reach new coverage."""

    name, title = "deephunter", "DeepHunter"
    selection: Literal["prob", "uniform", "tensorfuzz", "deeptest"] = "prob"
    """Which image is mutated next: prob favours the least used, uniform any, tensorfuzz the five newest, and
    deeptest the newest until it stops paying."""
    keep: Annotated[float, Number(0.001, 1)] = 0.03
    """The share of a batch that may join the corpus, largest coverage gains first. At 1, any gain is enough."""
    mutants: _Mutants = 2
    """How many mutants are made each time an image is selected."""
    depth: _Depth = 8
    """The longest chain of mutations from a seed."""


class RandomSettings(StrategySettings):
    """The same mutators and constraint with no guidance: the baseline to beat."""

    name, title, guided = "random", "Random", False
    keep: Annotated[float, Number(0, 1)] = 0
    """The chance that a passing mutant joins the corpus. At 0 only the seeds are mutated, which on MNIST makes the
    strongest baseline."""
    mutants: _Mutants = 2
    """How many mutants are made each time an image is selected."""
    depth: _Depth = 8
    """The longest chain of mutations from a seed."""


class FuzzGanSettings(StrategySettings):
    """Draws new images from noise with a trained generator, and needs no seeds or mutators."""

    name, title, generates = "fuzzgan", "FuzzGAN", True
    defaults: ClassVar[dict[str, str]] = {"layers": "fuzzgan", "guide": "nc:0.6", "counted": "failures"}
    aim: Literal["uncovered", "any"] = "uncovered"
    """Which neurons the images are aimed at: those that the guide has left uncovered, or any, as a baseline."""
