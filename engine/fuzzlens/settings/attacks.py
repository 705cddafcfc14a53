"""The attacks' parameters.

The defaults are cheap enough to fuzz with, and keep the α/β constraint. `docs/attacks.md` has the published ones.
"""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.settings.mutators import MutatorKind, MutatorSettings
from fuzzlens.settings.numbers import GREY_LEVEL, Draw, Drawn, Number, Range, extremes

_Radius = Annotated[Drawn, Draw(GREY_LEVEL, 1, pixels=True, slider=(0.01, 0.5))]
_Steps = Annotated[int, Number(1, 10_000, whole=True)]
_DrawnSteps = Annotated[Drawn, Draw(1, 1000, whole=True, slider=(1, 40))]
_Share = Annotated[Drawn, Draw(0, 1)]


class FgsmSettings(MutatorSettings):
    """One step along the sign of the model's loss gradient."""

    name = "fgsm"
    title = "FGSM"
    kind = "gradient"
    group = "Attacks"
    neutral = {"eps": 0, "alpha": 0}
    eps: _Radius = Range(0.03, 0.12)
    """The most that a pixel may change, as a share of the pixel range."""
    alpha: Annotated[Drawn, Draw(0, 1, pixels=True, slider=(0, 0.3))] = 0
    """The part of eps spent on a random step before the gradient is taken."""

    @model_validator(mode="after")
    def _leave_room_for_the_gradient(self) -> Self:
        _, alpha = extremes(self.alpha)
        eps, _ = extremes(self.eps)
        if alpha > eps:
            raise SettingsError(f"fgsm alpha reaches {alpha:g}, more than eps at {eps:g}. Lower alpha or raise eps.")
        return self


class PgdSettings(MutatorSettings):
    """Several gradient steps, each pulled back to within eps of the start."""

    name = "pgd"
    title = "PGD"
    kind = "gradient"
    group = "Attacks"
    neutral = {"eps": 0, "step": 0}
    eps: _Radius = Range(0.03, 0.12)
    """The most that a pixel may change, as a share of the pixel range."""
    step: Annotated[Drawn, Draw(0, 1, pixels=True, slider=(0, 0.2))] = 0.03
    """The size of one step, as a share of the pixel range."""
    steps: _DrawnSteps = 5
    """The number of steps. Each costs three passes."""
    start: _Share = 1
    """The radius of the random start, as a share of eps. 0 starts at the image itself, which is the basic iterative
    method (BIM)."""
    aim: Literal["away", "least_likely"] = "away"
    """Away lowers the label's probability. Least likely raises that of the class which the model ranks last, and costs
    one more pass."""

    @classmethod
    def drawn_parameters(cls) -> list[str]:
        return [name for name in cls.model_fields if name != "aim"]


class MdiimSettings(MutatorSettings):
    """Gradient steps with momentum, taken on randomly shrunk and shifted copies."""

    name = "mdiim"
    title = "MDIIM"
    kind = "gradient"
    group = "Attacks"
    neutral = {"eps": 0}
    eps: _Radius = Range(0.03, 0.12)
    """The most that a pixel may change, as a share of the pixel range."""
    steps: _DrawnSteps = 5
    """The number of steps, each of size eps / steps. Each costs three passes."""
    decay: _Share = 1
    """How much of the earlier gradients each step remembers."""
    prob: _Share = 0.5
    """The chance that a step sees a shrunk and shifted copy (input diversity)."""


class AttackMutatorSettings(MutatorSettings):
    """An attack whose images each draw only their strength. Its other parameters hold for the whole batch."""

    kind: ClassVar[MutatorKind] = "gradient"
    group = "Attacks"
    neutral = {"eps": 0}

    @classmethod
    def drawn_parameters(cls) -> list[str]:
        return list(cls.neutral)


class ApgdSettings(AttackMutatorSettings):
    """PGD with momentum that chooses its own step size, and keeps the best point that it saw."""

    name = "apgd"
    title = "APGD"
    eps: _Radius = Range(0.03, 0.12)
    """The most that a pixel may change, as a share of the pixel range."""
    steps: _Steps = 20
    """The number of steps. Each costs three passes."""
    targets: Annotated[int, Number(0, 100, whole=True)] = 0
    """At 0, it lowers the label's probability. Otherwise it runs once towards each of so many of the likeliest wrong
    classes, and starts again from the first if the model has fewer."""


class FmnSettings(AttackMutatorSettings):
    """Seeks the smallest change that fools the model, by shrinking and growing a bound as it follows the gradient."""

    name = "fmn"
    title = "FMN"
    seeks_least_change = True
    eps: _Radius = 0.19
    """The most that a pixel may change, as a share of the pixel range."""
    steps: _Steps = 30
    """The number of steps. Each costs three passes."""
    norm: Literal["l2", "linf"] = "l2"
    """What is made small: the change's length, or the largest change of a pixel."""


class DeepFoolSettings(AttackMutatorSettings):
    """Steps to the nearest boundary between classes, as if the model were linear, until it is across one."""

    name = "deepfool"
    title = "DeepFool"
    seeks_least_change = True
    eps: _Radius = 0.19
    """The most that a pixel may change, as a share of the pixel range."""
    steps: _Steps = 10
    """The number of steps. Each costs one pass, and two more for each candidate."""
    candidates: Annotated[int, Number(1, 100, whole=True)] = 3
    """How many of the likeliest wrong classes have their boundary measured."""
    overshoot: Annotated[float, Number(0, 1)] = 0.02
    """How far it goes past the boundary, as a share of the way there."""


class CarliniWagnerSettings(AttackMutatorSettings):
    """Carlini and Wagner's attack: it minimises the change's squared length plus a penalty for a right answer."""

    name = "cw"
    title = "C&W"
    seeks_least_change = True
    eps: _Radius = 0.19
    """The most that a pixel may change, as a share of the pixel range."""
    steps: _Steps = 25
    """The steps of Adam in each search. Each costs three passes."""
    searches: Annotated[int, Number(1, 20, whole=True)] = 4
    """How many weights of the penalty are tried, by bisection."""
    constant: Annotated[float, Number(1e-6, 1e6)] = 0.1
    """The first weight of the penalty."""
    rate: Annotated[float, Number(1e-5, 1)] = 0.02
    """Adam's learning rate, as a share of the pixel range."""


class JsmaSettings(AttackMutatorSettings):
    """Brightens a few values, two at a time: those that most favour the runner-up class over all others."""

    name = "jsma"
    title = "JSMA"
    neutral = {"theta": 0}
    effects = {"theta": ("a few JSMA pixels", "a few JSMA pixels")}
    cause = "a few JSMA pixels"
    theta: _Share = 1
    """How much is added to a chosen value, as a share of the pixel range."""
    steps: _Steps = 7
    """The most pairs of values that are changed. Each costs five passes."""


class SquareSettings(AttackMutatorSettings):
    """Tries random square patches of ±eps, and keeps those that bring the model closer to a mistake."""

    name = "square"
    title = "Square"
    kind = "query"
    eps: _Radius = Range(0.03, 0.12)
    """The most that a pixel may change, as a share of the pixel range."""
    queries: Annotated[int, Number(1, 100_000, whole=True)] = 200
    """How many images are tried. Each costs one pass."""


class OnePixelSettings(AttackMutatorSettings):
    """Evolves the place and the colour of one pixel, or of a few, until the model is wrong."""

    name = "one_pixel"
    title = "One pixel"
    kind = "query"
    neutral = {"strength": 0}
    effects = {"strength": ("a one-pixel attack", "a one-pixel attack")}
    cause = "a one-pixel attack"
    strength: _Share = 1
    """How far a pixel moves towards its new colour. At 1 it is replaced."""
    pixels: Annotated[int, Number(1, 100, whole=True)] = 1
    """How many pixels are changed."""
    population: Annotated[int, Number(4, 1000, whole=True)] = 20
    """How many candidates evolve together. Each costs one pass in each generation."""
    generations: Annotated[int, Number(1, 1000, whole=True)] = 10
    """The number of generations, of which the first is random."""


class UniversalSettings(AttackMutatorSettings):
    """Adds the same pattern to every image. It is fitted once, to images of the data that are not seeds."""

    name = "universal"
    title = "Universal"
    eps: _Radius = Range(0.06, 0.19)
    """How much every pixel changes, as a share of the pixel range. The pattern is fitted for the largest value."""
    images: Annotated[int, Number(8, 10_000, whole=True)] = 256
    """The most images that the pattern is fitted to."""
    epochs: Annotated[int, Number(1, 100, whole=True)] = 5
    """How many times each of them is used, at three passes a time."""
