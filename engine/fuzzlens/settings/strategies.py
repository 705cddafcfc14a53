"""The search strategies' parameters."""

from typing import Annotated, Any, ClassVar, Literal

from fuzzlens.settings.components import Component
from fuzzlens.settings.conditions import SURVEY_MUTATORS
from fuzzlens.settings.numbers import GREY_LEVEL, Number

_Mutants = Annotated[int, Number(1, 1000, whole=True)]
_Depth = Annotated[int, Number(1, 100, whole=True)]
_Steps = Annotated[int, Number(1, 1000, whole=True)]
_Weight = Annotated[float, Number(0, 1000)]
_Step = Annotated[float, Number(1e-4, 1, pixels=True)]
_Share = Annotated[float, Number(0.01, 1)]


# The order in which the home page offers them: ours, the published ones, and then the baselines.
STRATEGY_ORDER = ("survey", "adaptive", "deephunter", "deepxplore", "dlfuzz", "fuzzgan", "random", "attack")


class StrategySettings(Component):
    """The parameters of one search strategy, and what it needs."""

    family = "strategy"
    mutates: ClassVar[bool] = True  # with the campaign's mutators
    generates: ClassVar[bool] = False  # from noise, with no seeds or constraint
    operator: ClassVar[str] = "mutator"  # what one step of its lineages is called
    needs_gradient: ClassVar[bool] = False
    needs_neurons: ClassVar[bool] = False  # it aims at them
    needs_guide: ClassVar[bool] = False  # it would do nothing without gains in coverage
    needs_peers: ClassVar[bool] = False
    seeks_weaknesses: ClassVar[bool] = False  # with single mutations and pairs, each as mild as it can be
    defaults: ClassVar[dict[str, Any]] = {}  # for campaign settings that the user leaves unset

    @property
    def guided(self) -> bool:
        """Whether the guiding criterion has any say in the search."""
        return True

    @property
    def baseline(self) -> "StrategySettings":
        """What a study holds this against, to see what the guidance is worth."""
        return RandomSettings()

    @property
    def label(self) -> str:
        """The title, with whatever differs from the defaults."""
        changes = self.spelling.split(":")[1:]
        return f"{self.title} ({', '.join(changes)})" if changes else self.title


class WeightedSettings(StrategySettings):
    """A strategy that weighs coverage against its other aims, and so is its own baseline at a weight of zero."""

    weight: _Weight

    @property
    def guided(self) -> bool:
        return self.weight > 0

    @property
    def baseline(self) -> StrategySettings:
        return self.model_copy(update={"weight": 0.0})


class SurveySettings(WeightedSettings):
    """Seeks as many different weaknesses as it can, and the mildest examples of each. It needs no gradients."""

    name = "survey"
    title = "Survey"
    seeks_weaknesses = True
    defaults: ClassVar[dict[str, Any]] = {"mutators": SURVEY_MUTATORS, "distinct": "mutator"}
    weight: _Weight = 0.2
    """How much a gain in coverage favours the seed that gave it. At 0, only logits count."""
    weaken: Annotated[float, Number(0, 0.5)] = 0.12
    """The most of each batch that goes to milder versions of the failures found so far."""
    pairs: Annotated[float, Number(0, 0.5)] = 0.08
    """The share of each batch that goes to pairs of mild changes, and to trying their halves alone."""
    measure: Annotated[float, Number(0, 0.5)] = 0.2
    """The share of the budget that goes to measuring the main weaknesses, on images that the search has not used."""


class AdaptiveSettings(WeightedSettings):
    """Learns as it goes which seeds, wrong classes, mutators and parameters pay. It needs no gradients."""

    name = "adaptive"
    title = "Adaptive"
    weight: _Weight = 0.2
    """What a gain in coverage is worth, against coming closer to a new finding. At 0, coverage is ignored."""
    explore: Annotated[float, Number(0, 1)] = 0.05
    """The share of each batch that is drawn exactly as the random strategy draws it."""


class DeepHunterSettings(StrategySettings):
    """Mutates images, and keeps for further mutation those that reach new coverage."""

    name = "deephunter"
    title = "DeepHunter"
    needs_guide = True
    selection: Literal["prob", "uniform", "tensorfuzz", "deeptest"] = "prob"
    """Which image is mutated next: prob favours the least used, uniform any, tensorfuzz the five newest, and
    deeptest the newest until it stops paying."""
    keep: Annotated[float, Number(0.001, 1)] = 0.03
    """The share of a batch that may join the corpus, largest coverage gains first. At 1, any gain is enough."""
    mutants: _Mutants = 2
    """How many mutants are made each time an image is selected."""
    depth: _Depth = 8
    """The longest chain of mutations from a seed."""


class GradientSettings(WeightedSettings):
    """A strategy that follows the gradient of the model and of a coverage objective."""

    mutates = False
    needs_gradient = True
    needs_neurons = True
    weight: _Weight = 1
    """λ, the weight of the coverage objective, in logits per standard deviation. At 0, coverage is ignored."""


class DeepXploreSettings(GradientSettings):
    """Follows gradients until the model is wrong where a peer is right, changing the light or a patch."""

    name = "deepxplore"
    title = "DeepXplore"
    needs_peers = True
    operator = "change"
    defaults: ClassVar[dict[str, Any]] = {"constraint": "none", "counted": "failures"}
    change: Literal["any", "light", "occlusion", "blackout"] = "any"
    """Light moves every pixel alike, occlusion repaints one rectangle, and blackout darkens small squares. Any draws
    one of the three for each walk."""
    against: _Weight = 2
    """λ1, the weight of lowering the model's logit for the label, against raising the peers'."""
    step: _Step = 0.1
    """The root mean square of the gradient step, as a share of the pixel range."""
    steps: _Steps = 20
    """How many steps a seed gets before the next is tried."""
    occlusion: _Share = 0.36
    """The side of the repainted rectangle, as a share of the image's."""
    blackout: _Share = 0.21
    """The side of a darkened square, as a share of the image's."""


class DlFuzzSettings(GradientSettings):
    """Follows one model's gradient towards its runner-up classes and chosen neurons, in faint steps."""

    name = "dlfuzz"
    title = "DLFuzz"
    operator = "aim"
    defaults: ClassVar[dict[str, Any]] = {"constraint": "l2", "counted": "valid"}
    selection: Literal["any", "often", "rarely", "heavy", "near"] = "any"
    """Which neurons are aimed at: those often or rarely active so far, those with heavy incoming weights, or those
    near the threshold. Any draws one of the four for each seed."""
    neurons: Annotated[int, Number(1, 100, whole=True)] = 5
    """How many neurons are aimed at together."""
    step: _Step = 0.02
    """The root mean square of the gradient step, as a share of the pixel range. It is shortened to half the radius of
    an L2 constraint, if it is longer."""
    steps: _Steps = 5
    """How many steps are taken from each queued image."""
    bound: Annotated[float, Number(0, 10)] = 0.2
    """An image that gains coverage is queued only within this L2 distance of its seed, as a share of the seed's
    length. The paper's 0.02 is less than one step on MNIST."""
    queue: Annotated[int, Number(0, 16, whole=True)] = 2
    """The most images that are queued each time a seed is taken up."""


class FuzzGanSettings(StrategySettings):
    """Draws new images from noise with a trained generator, and needs no seeds or mutators."""

    name = "fuzzgan"
    title = "FuzzGAN"
    mutates = False
    generates = True
    needs_neurons = True
    operator = "aim"
    defaults: ClassVar[dict[str, Any]] = {"layers": "fuzzgan", "guide": "nc:0.6", "counted": "failures"}
    aim: Literal["uncovered", "any"] = "uncovered"
    """Which neurons the images are aimed at: those that the guide has left uncovered, or any, as a baseline."""
    refine: Annotated[int, Number(0, 1000, whole=True)] | None = None
    """Gradient steps on each image's noise, at three passes each. With any, a generator serves every model of its
    data. By default, what the generator was made for: 20 for digits, 15 for photographs, and 0 if it has a pose."""

    @property
    def guided(self) -> bool:
        return self.aim == "uncovered"


class BaselineSettings(StrategySettings):
    """A strategy that ignores coverage."""

    @property
    def guided(self) -> bool:
        return False


class RandomSettings(BaselineSettings):
    """The same mutators and constraint with no guidance: the baseline to beat."""

    name = "random"
    title = "Random"
    keep: Annotated[float, Number(0, 1)] = 0
    """The chance that a passing mutant joins the corpus. At 0 only the seeds are mutated, as the adaptive strategy
    does, which on MNIST makes the strongest baseline."""
    mutants: _Mutants = 2
    """How many mutants are made each time an image is selected."""
    depth: _Depth = 8
    """The longest chain of mutations from a seed."""


class AttackSettings(BaselineSettings):
    """Plain PGD from a random start, on each seed in turn: the baseline for gradient strategies."""

    name = "attack"
    title = "PGD attack"
    mutates = False
    needs_gradient = True
    defaults: ClassVar[dict[str, Any]] = {"counted": "valid"}
    eps: Annotated[float, Number(GREY_LEVEL, 1, pixels=True)] = 0.19
    """The most that a pixel may change, as a share of the pixel range."""
    step: _Step = 0.08
    """The size of one step, as a share of the pixel range."""
    steps: _Steps = 5
    """The number of steps. Each costs three passes."""
