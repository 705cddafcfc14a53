"""Everything that defines a study, and the grid of campaigns that it stands for."""

from collections.abc import Mapping
from itertools import product
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from fuzzlens.campaign.settings import AnyCriterion, AnyMutator, AnyStrategy, CampaignSettings
from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.settings import bundled
from fuzzlens.settings.base import Flag
from fuzzlens.settings.criteria import CriterionSettings, NoveltySettings
from fuzzlens.settings.model_and_data import ModelAndDataSettings
from fuzzlens.settings.model_options import WITH_WEIGHTS, Layers
from fuzzlens.settings.mutators import default_mutators
from fuzzlens.settings.numbers import Number
from fuzzlens.settings.strategies import (
    AttackSettings,
    DeepXploreSettings,
    DlFuzzSettings,
    RandomSettings,
    StrategySettings,
    SurveySettings,
)

MAX_CELLS = 20_000
_SHARED = (
    "layers",
    "profile_data",
    "seeds",
    "mutators",
    "distinct",
    "criteria",
    "counted",
    "batch_size",
    "device",
    "precision",
)


class Arm(NamedTuple):
    """A strategy and its guide, both as spelt. A baseline has no guide."""

    strategy: str
    guide: str | None = None

    @property
    def label(self) -> str:
        strategy = StrategySettings.parse_stored(self.strategy).label
        return f"{strategy} with {self.guide}" if self.guide else strategy


class StudyCell(NamedTuple):
    """One campaign of a study."""

    repeat: int
    arm: Arm
    model: str


class StudySettings(ModelAndDataSettings):
    """A grid of campaigns at an equal budget: strategies × criteria × models × repeats."""

    subcommand = "study"

    strategies: tuple[AnyStrategy, ...] = (DeepXploreSettings(), DlFuzzSettings())
    """The strategies to compare. The unguided, zero-weight and PGD baselines are always added."""
    criteria: tuple[AnyCriterion, ...] = tuple(map(CriterionSettings.parse, ("nc:0.75", "kmnc:1000", "nbc")))
    """Each guides every strategy in turn, and all are measured in every cell."""
    models: tuple[str, ...] = ("lenet5",)
    """The models under test, all for the same task, named as in a campaign. MODEL::FILE adds a checkpoint."""
    repeats: Annotated[int, Number(1, 100, whole=True)] = 5
    """How often each campaign is run, from other seeds and another random seed."""
    passes: Annotated[int, Number(1, 10**12, whole=True)] = 20_000
    """Every campaign's budget: images put through the model and its peers, a backward pass counting as two."""
    layers: Layers = "weighted"
    """What counts as a neuron, as in a campaign."""
    data: str = "mnist:test"
    """Where the seeds come from, named as in a campaign."""
    profile_data: str | None = None
    """The images that set each neuron's usual range, normally the training set."""
    referee: Annotated[str, Flag("MODEL|learn|none")] = "auto"
    """A second, sturdier model that checks whether a failure still shows its label; or auto, learn, or none."""
    peers: tuple[str, ...] = ()
    """DeepXplore's other models. By default the bundled ones, or else the study's other models."""
    seeds: Annotated[int, Number(1, 100_000, whole=True)] = 500
    """How many images each repeat draws from the data. All of a repeat's campaigns get the same ones."""
    mutators: tuple[AnyMutator, ...] = Field(default_factory=default_mutators)
    """The changes that the mutating strategies may make."""
    distinct: Literal["class", "mutator"] = "class"
    """Which failures are separate findings, as in a campaign. A study with a survey takes the survey's default for
    this and for the mutators."""
    counted: Literal["passing", "valid", "failures"] = "valid"
    """Which inputs count towards coverage, the same for every strategy."""
    answers_only: bool = False
    """Leave out the baselines that follow gradients. It is set by itself if a model has no neurons."""
    batch_size: Annotated[int, Number(1, 65_536, whole=True)] = 128
    """Images per step, the same for every strategy and on every machine. For photographs on a CPU, use about 8."""
    workers: Annotated[int, Number(1, 256, whole=True)] | None = None
    """Local worker processes. By default one for each core, up to eight, or one in all on a GPU."""
    scheduler: Annotated[str | None, Flag("ADDRESS")] = None
    """The address of a Dask scheduler, such as tcp://127.0.0.1:8786, to run the campaigns on its cluster."""

    @model_validator(mode="before")
    @classmethod
    def _make_a_model_of_each_checkpoint(cls, values: Any) -> Any:
        """Several checkpoints are all for one architecture, or else each for the model in the same place."""
        if not isinstance(values, Mapping) or not isinstance(values.get("weights"), list | tuple):
            return values
        checkpoints = values["weights"]
        if len(checkpoints) <= 1:
            return {**values, "weights": next(iter(checkpoints), None)}
        models = values.get("models", cls.default_of("models"))
        models = [models] if isinstance(models, str) else list(models)
        if len(models) == 1:
            models *= len(checkpoints)
        if len(models) != len(checkpoints) or not all(str(weights).strip() for weights in checkpoints):
            raise SettingsError(
                f"Cannot pair the checkpoints {checkpoints} with the models {models}. "
                "Give one model for all of them, or one for each in the same order."
            )
        paired = [f"{model}{WITH_WEIGHTS}{weights}" for model, weights in zip(models, checkpoints, strict=True)]
        return {**values, "models": paired, "weights": None}

    @model_validator(mode="before")
    @classmethod
    def _share_a_surveys_defaults(cls, values: Any, info: ValidationInfo) -> Any:
        if not isinstance(values, Mapping):
            return values
        strategies = values.get("strategies", ())
        for strategy in strategies if isinstance(strategies, list | tuple) else [strategies]:
            if isinstance(StrategySettings.parse_field(strategy, info), SurveySettings):
                return {**SurveySettings.defaults, **values}
        return values

    @field_validator("strategies", "criteria", "models", "peers", "mutators", mode="before")
    @classmethod
    def _accept_one(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | dict) or callable(value) else value

    @field_validator("strategies", "criteria", "models")
    @classmethod
    def _drop_repeats(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(values))

    @model_validator(mode="after")
    def _require_agreement(self) -> Self:
        if self.unknown_components:
            return self  # what they need is not known here
        for noun, chosen in (("strategy", self.strategies), ("criterion", self.criteria), ("model", self.models)):
            if not chosen:
                raise SettingsError(f"No {noun} is chosen, so there is nothing to study. Choose at least one.")
        if any(strategy.generates for strategy in self.strategies):
            raise SettingsError(
                "FuzzGAN has no seeds and its generator's work is not counted in passes, so no budget makes it equal. "
                "Leave it out of the study, and overlay its run on others instead."
            )
        if self.weights and len(self.models) > 1:
            raise SettingsError("Weights fit one model, and this study has several. Give a checkpoint for each.")
        count = self.repeats * len(self.arms) * len(self.models)
        if count > MAX_CELLS:
            raise SettingsError(f"This study has {count:,} cells, over the limit of {MAX_CELLS:,}. Split it up.")
        self.trials()
        return self

    @property
    def guided(self) -> list[StrategySettings]:
        return [strategy for strategy in self.strategies if strategy.guided]

    @property
    def baselines(self) -> list[StrategySettings]:
        """Each guided strategy at a weight of zero, any unguided ones that were asked for, random mutation and PGD."""
        if not all(strategy.is_known for strategy in self.strategies):
            self.require_known_components()  # the grid's order depends on each strategy's baseline
        zero_weight = [strategy.baseline for strategy in self.guided if strategy.baseline.name == strategy.name]
        asked_for = [strategy for strategy in self.strategies if not strategy.guided]
        if self.answers_only:
            return list(dict.fromkeys([*zero_weight, *asked_for, RandomSettings()]))
        if not zero_weight:
            zero_weight = [DlFuzzSettings().baseline]
        return list(dict.fromkeys([*zero_weight, *asked_for, RandomSettings(), AttackSettings()]))

    @property
    def arms(self) -> list[Arm]:
        """The baselines, and then each guided strategy under each criterion."""
        arms = [Arm(strategy.spelling) for strategy in self.baselines]
        for strategy, criterion in product(self.guided, self.criteria):
            arms.append(Arm(strategy.spelling, criterion.spelling))
        return arms

    @property
    def cells(self) -> list[StudyCell]:
        """The grid, repeat by repeat, so that a study that is stopped early has covered all of it."""
        return [
            StudyCell(repeat, arm, model) for repeat, arm, model in product(range(self.repeats), self.arms, self.models)
        ]

    def campaign(self, cell: StudyCell) -> CampaignSettings:
        """The campaign of one cell. Each strategy keeps its own constraint, and all else is equal."""
        strategy = StrategySettings.parse(cell.arm.strategy)
        own = {
            "model": cell.model,
            "strategy": strategy,
            "guide": cell.arm.guide or self.criteria[0],
            "peers": self._peers_of(cell.model) if strategy.needs_peers else (),
            "budget": {"passes": self.passes},
            "random_seed": (self.random_seed + cell.repeat) % 2**32,
        }
        shared = {key: getattr(self, key) for key in _SHARED}
        return CampaignSettings.build(self.model_and_data | shared | own)

    def trials(self) -> list[CampaignSettings]:
        """For each model, a campaign that needs all that any of its cells needs."""
        strategies = [*self.guided, *self.baselines]
        most_demanding = max(strategies, key=_demands)
        self.campaign(StudyCell(0, Arm(RandomSettings.name), self.models[0]))  # only a mutating one checks the mutators
        return [self.campaign(StudyCell(0, Arm(most_demanding.spelling), model)) for model in self.models]

    def flag_values(self) -> dict[str, Any]:
        defaults = dict(StudySettings.build({"strategies": self.strategies, "criteria": self.criteria}), plugins=())
        grid = ("strategies", "criteria", "models", "repeats", "passes")
        return {key: value for key, value in self if key in grid or value != defaults[key]}

    def without_neurons(self) -> "StudySettings":
        """This study as far as it can be run on a model that gives only answers. Raises if nothing would be left."""
        strategies = [strategy for strategy in self.strategies if _demands(strategy) == (False, False, False)]
        if not strategies:
            raise SettingsError(
                "A model of this study has no neurons, and all its strategies need neurons or gradients.",
                Fix("study survey or adaptive instead", "strategies"),
            )
        criteria = [criterion for criterion in self.criteria if not criterion.needs_neurons] or [NoveltySettings()]
        changes = {"strategies": strategies, "criteria": criteria, "answers_only": True, "peers": ()}
        return StudySettings.build(dict(self) | changes)

    def _peers_of(self, model: str) -> tuple[str, ...]:
        if not self.peers and bundled.peers_for(model, self.data):
            return ()  # the campaign then takes the bundled ones
        return tuple(other for other in self.peers or self.models if other != model)

    @property
    def refereed(self) -> bool:
        return all(bundled.referee_for(self.referee, model, self.data) for model in self.models)


def _demands(strategy: StrategySettings) -> tuple[bool, bool, bool]:
    """What a strategy needs besides one model's answers, with the greatest demand first."""
    return strategy.needs_peers, strategy.needs_neurons, strategy.needs_gradient
