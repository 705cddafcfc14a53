"""Everything that defines a campaign."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.settings import bundled
from fuzzlens.settings.base import Flag, Settings
from fuzzlens.settings.components import load_plugins
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.data_options import OF_DATA
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.settings.model_options import OF_MODEL, OF_REFEREE, Layers
from fuzzlens.settings.mutators import MutatorSettings, default_mutators
from fuzzlens.settings.numbers import Number
from fuzzlens.settings.referee import OF_LEARNING
from fuzzlens.settings.strategies import FuzzGanSettings, StrategySettings, SurveySettings

AnyCriterion = Annotated[SerializeAsAny[CriterionSettings], BeforeValidator(CriterionSettings.parse_field)]
AnyMutator = Annotated[SerializeAsAny[MutatorSettings], BeforeValidator(MutatorSettings.parse_field)]
AnyStrategy = Annotated[SerializeAsAny[StrategySettings], BeforeValidator(StrategySettings.parse_field)]
_Constraint = Annotated[SerializeAsAny[ConstraintSettings], BeforeValidator(ConstraintSettings.parse_field)]
_Count = Annotated[int, Number(0, 10**12, whole=True)]

LEAST_TO_MEASURE = 100  # with fewer images that the search has not used, no rate of a weakness is worth stating
DEFAULT_CRITERIA = tuple(map(CriterionSettings.parse, ("kmnc:1000", "nbc", "snac", "nc:0.75", "tknc:3")))


# Defaults are looked up by name for each campaign, so that a user's class of the same name takes their place.
def _default_strategy() -> StrategySettings:
    return StrategySettings.parse("deephunter")


def _default_criteria() -> tuple[CriterionSettings, ...]:
    return tuple(CriterionSettings.parse(criterion.spelling) for criterion in DEFAULT_CRITERIA)


class Budget(Settings):
    """A campaign ends at the first limit that it reaches."""

    inputs: _Count | None = None
    """Proposed images, invalid ones included. 0 measures the seeds' coverage and ends."""
    passes: _Count | None = None
    """Images put through the model and its peers; a backward pass counts as two."""
    seconds: Annotated[float, Number(0, 10**7)] | None = None
    """Time spent searching, without set-up or pauses."""
    coverage: Annotated[float, Number(0, 1)] | None = None
    """The share of the guiding criterion to reach. It may be out of reach, so add another limit."""

    @model_validator(mode="after")
    def _have_a_limit(self) -> Self:
        if all(limit is None for _, limit in self):
            raise SettingsError("The budget has no limit. Set inputs, passes, seconds or coverage.")
        return self

    @property
    def coverage_only(self) -> bool:
        """Whether it pays for no search, so that only the seeds are measured."""
        return 0 in (self.inputs, self.passes, self.seconds)

    @classmethod
    def parse(cls, value: Any) -> "Budget":
        if not isinstance(value, Budget | Mapping):
            raise SettingsError(f"Cannot use budget = {value!r}. Write a [budget] table, such as inputs = 30000.")
        return value if isinstance(value, Budget) else cls.build(value)

    @classmethod
    def _prefix(cls) -> str:
        return "budget "


class CampaignSettings(OneModelSettings):
    """One search for failures: the model, the seeds, the strategy, the criteria and the budget."""

    subcommand = "run"

    layers: Layers = "weighted"
    """What counts as a neuron. Weighted reads convolution and linear outputs; deepxplore reads activations,
    poolings, logits and softmax; fuzzgan reads the same, as absolute values."""
    data: str = "mnist:test"
    """Where the seeds come from: a bundled name, library:NAME, a folder, or a zip, CSV, npz, npy or idx file."""
    profile_data: str | None = None
    """The images that set each neuron's usual range, normally the training set."""
    seeds: Annotated[int, Number(1, 100_000, whole=True)] = 500
    """How many images to draw from the data. Those that the model already gets wrong are set aside."""
    referee: Annotated[str, Flag("MODEL|learn|none")] = "auto"
    """A second, sturdier model that checks whether a failure still shows its label; learn, to fit one from labelled
    images; auto, for the bundled one if there is any; or none."""
    referee_confidence: Annotated[float, Number(0.5, 1)] = 0.9
    """How sure of the expected label the referee must be to confirm a finding."""
    peers: tuple[str, ...] = ()
    """Other models for the same task, of which DeepXplore needs one to be right. By default, the bundled ones."""
    strategy: AnyStrategy = Field(default_factory=_default_strategy)
    """How the next images are chosen."""
    generator: str | None = None
    """What the fuzzgan strategy draws with: a bundled name, a training's id or a .safetensors file."""
    constraint: _Constraint = Field(default_factory=lambda: ConstraintSettings.parse("alpha-beta"))
    """How far an image may stray from its seed. One that strays further is invalid and counts towards nothing."""
    mutators: tuple[AnyMutator, ...] = Field(default_factory=default_mutators)
    """The changes that may be made to an image. One of your own is mine.py:function."""
    distinct: Literal["class", "mutator"] = "class"
    """Which failures are separate findings: class keeps one for each seed and wrong class, and mutator keeps one for
    each mutator as well."""
    guide: AnyCriterion = Field(default_factory=lambda: CriterionSettings.parse("kmnc"))
    """The criterion whose gains steer the search."""
    criteria: tuple[AnyCriterion, ...] = Field(default_factory=_default_criteria)
    """The criteria that are measured, besides the guide."""
    counted: Literal["passing", "valid", "failures"] = "passing"
    """Which mutants count towards coverage: those the model gets right (as in DeepHunter), all valid ones, or
    only failures. The seeds always count."""
    budget: Annotated[Budget, BeforeValidator(Budget.parse)] = Budget(inputs=30_000)
    """When to stop."""
    batch_size: Annotated[int, Number(1, 65_536, whole=True)] | None = None
    """Images per step. By default it follows the image size and the device. It is halved if memory runs out."""

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, values: Any, info: ValidationInfo) -> Any:
        """Give unset settings the strategy's own defaults and, without profile data, criteria that need none."""
        if not isinstance(values, Mapping):
            return values
        strategy = StrategySettings.parse_field(values.get("strategy", _default_strategy()), info)
        values = {**strategy.defaults, **values}
        model = str(values.get("model", cls.default_of("model")))
        data = str(values.get("data", cls.default_of("data")))
        if values.get("profile_data") or bundled.family_of(model, data):
            return values
        criteria = tuple(criterion for criterion in _default_criteria() if not criterion.needs_profile)
        return {"guide": criteria[0], "criteria": criteria, **values}

    @field_validator("mutators", "criteria", "peers", mode="before")
    @classmethod
    def _accept_one(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | Mapping) or callable(value) else value

    @model_validator(mode="after")
    def _require_agreement(self) -> Self:
        if self.unknown_components:
            return self  # what they need is not known here
        names = [mutator.name for mutator in self.mutators]
        if self.strategy.generates and self.generator_source is None:
            raise SettingsError(
                f"FuzzGAN needs a generator, and none is bundled for {self.model}.",
                Fix("give one that learnt its data, such as mnist-handwriting for digits", "generator"),
                Fix("train one on the Generator page or with `fuzzlens generator train`"),
            )
        if self.strategy.generates and self.distinct == "mutator":
            raise SettingsError(
                "A generated image has no mutator to tell findings apart by.",
                Fix("tell them apart by class", "distinct", "class"),
            )
        if not names and not self.budget.coverage_only and self.strategy.mutates:
            raise SettingsError("No mutator is chosen, so no image could change. Choose at least one, such as rotate.")
        for name in names:
            if names.count(name) > 1:
                raise SettingsError(
                    f"The mutator {name} is given twice. Give it once, with a list of values. "
                    "Two functions of your own need two names."
                )
        if self.strategy.needs_peers and not self.peer_sources:
            raise SettingsError(
                f"DeepXplore compares models, and no peer is bundled for {self.model}.",
                Fix("give another model for the same task", "peers"),
                Fix("use dlfuzz, which needs only one"),
            )
        if self.peers and not self.strategy.needs_peers:
            raise SettingsError(f"{self.strategy.title} does not use peers. Remove them, or use deepxplore.")
        paired = next((criterion for criterion in self.tracked if criterion.needs_parents), None)
        if paired and self.strategy.generates:
            raise SettingsError(
                f"{paired.spelling} compares a mutant with its parent, and a generated image has none. Remove it."
            )
        if self.budget.coverage is not None and not self.guide.is_share:
            raise SettingsError(
                f"{self.guide.spelling} is a count, so it has no target share. Use another guide or another budget."
            )
        return self

    def flag_values(self) -> dict[str, Any]:
        # Several defaults depend on the model, the data and the strategy.
        sources = {key: getattr(self, key) for key in ("model", "data", "profile_data")}
        of_strategy = {key: getattr(self, key) for key in ("strategy", "generator", "peers")}
        defaults = dict(CampaignSettings.build(sources | of_strategy))
        defaults |= {key: self.default_of(key) for key in ("plugins", *of_strategy)}
        changes = {key: value for key, value in self if key != "budget" and value != defaults[key]}
        return sources | changes | dict(self.budget)

    def defaults_for(self, strategy: type[StrategySettings]) -> dict[str, Any]:
        """What to change on a switch to `strategy`: its own defaults, and the usual ones for this strategy's."""
        changes = {key: self.default_of(key) for key in self.strategy.defaults} | strategy.defaults
        if "constraint" in changes:
            changes["constraint"] = ConstraintSettings.parse(changes["constraint"])
        if "mutators" in changes:
            changes["mutators"] = tuple(map(MutatorSettings.parse, changes["mutators"]))
        if "guide" in changes:
            changes["guide"] = CriterionSettings.parse(changes["guide"])
        return changes

    @property
    def tracked(self) -> tuple[CriterionSettings, ...]:
        """Every criterion that is measured, once each, the guide first."""
        by_spelling = {criterion.spelling: criterion for criterion in (self.guide, *self.criteria)}
        return tuple(by_spelling.values())

    @property
    def profile_source(self) -> str | None:
        """The profile data that was given, or else the bundled training set that suits the model and the data."""
        return self.profile_data or bundled.training_data_for(self.model, self.data)

    @property
    def peer_sources(self) -> tuple[str, ...]:
        if not self.strategy.needs_peers:
            return ()
        return self.peers or bundled.peers_for(self.model, self.data)

    @property
    def generator_source(self) -> str | None:
        """The generator that the strategy draws with, if it draws."""
        if not self.strategy.generates:
            return None
        return self.generator or bundled.generator_for(self.model)

    @property
    def measured_share(self) -> float:
        """The share of the budget that goes to measuring the main weaknesses."""
        return self.strategy.measure if isinstance(self.strategy, SurveySettings) else 0

    @property
    def refinement_steps(self) -> int | None:
        """The steps of refinement that were asked of the generator, or None if it decides."""
        return self.strategy.refine if isinstance(self.strategy, FuzzGanSettings) else None

    @property
    def title(self) -> str:
        if self.name:
            return self.name
        return "Coverage only" if self.budget.coverage_only else self.strategy.title


def override(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`values` with `changes` on top. A budget is replaced whole, and what describes a model, data, a referee or a
    strategy leaves with it."""
    plugins = [*_listed(values.get("plugins")), *_listed(changes.get("plugins"))]
    if plugins:
        load_plugins(plugins)  # one may define the strategy
        changes = {**changes, "plugins": plugins}
    described_by = {"model": OF_MODEL, "data": OF_DATA, "referee": (*OF_REFEREE, *OF_LEARNING)}
    dropped: set[str] = set()
    for key, descriptions in described_by.items():
        if key in changes and changes[key] != values.get(key):
            dropped.update(descriptions)
    if "strategy" in changes and _strategy_name(changes) != _strategy_name(values):
        dropped |= {"name", "peers"}
    kept = {key: value for key, value in values.items() if key not in dropped}
    return {**kept, **changes}


def _listed(files: Any) -> list[str]:
    if isinstance(files, list | tuple):
        return list(map(str, files))
    return [str(files)] if files else []


def _strategy_name(values: Mapping[str, Any]) -> str:
    return StrategySettings.parse(values.get("strategy", CampaignSettings.default_of("strategy"))).name
