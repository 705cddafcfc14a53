"""Everything that defines a repair."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import field_validator, model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.settings.conditions import NamesConditions
from fuzzlens.settings.data_options import DataOptions
from fuzzlens.settings.ladders import MAX_SEVERITY
from fuzzlens.settings.numbers import Number
from fuzzlens.settings.run import as_flags
from fuzzlens.text import shell_command

Method = Literal["weakness", "findings"]

# The settings that only one method reads.
OWN_SETTINGS: dict[Method, tuple[str, ...]] = {
    "weakness": ("conditions", "worst", "severity", "draws"),
    "findings": ("share", "findings", "fresh_inputs"),
}


class RepairSettings(NamesConditions, DataOptions):
    """One retraining of a model against what some runs found. The data options describe its training data."""

    subcommand = "repair"

    runs: tuple[str, ...] = ()
    """An audit, or the campaigns or scorecards to learn from, which must all be of one model and its data."""
    method: Method = "weakness"
    """Weakness trains on fresh draws of the mutators that broke the model. Findings trains on the failing images, and
    is the default only where no mutator made them."""
    data: str | None = None
    """The model's labelled training data. By default, the first run's training or profile data, or a bundled
    model's own."""
    unchecked: bool = False
    """Also use findings that no referee has checked. Some of them may no longer show their labels."""
    train_layers: tuple[str, ...] = ("auto",)
    """The layers that may change: all, early, late, norms, last, or names and patterns such as layer4.
    Auto takes all, except that training a large model on findings and little data changes only its norms."""
    epochs: Annotated[int, Number(1, 1000, whole=True)] | None = None
    """Passes over the training data. They take the place of steps. By default, 5 when training on findings."""
    rate: Annotated[float, Number(1e-7, 1)] | None = None
    """Adam's highest learning rate, which falls to zero along a cosine.
    By default, 0.001 when training on findings; a weakness repair suits it to the size of each layer's weights."""

    conditions: tuple[str, ...] = ()
    """The conditions to train on, in place of the worst that the runs found."""
    worst: Annotated[int, Number(1, 100, whole=True)] = 3
    """How many of a scorecard's worst conditions, or of the campaigns' most harmful mutators, to train on."""
    severity: Annotated[int, Number(1, MAX_SEVERITY, whole=True)] = 3
    """The severity at which conditions are ranked and judged. Training goes up to one more."""
    draws: Annotated[int, Number(1, 16, whole=True)] = 2
    """How many changed copies of each image are made. The one with the highest loss is trained on."""
    steps: Annotated[int, Number(1, 10**7, whole=True)] = 300
    """Training steps, unless epochs are given. The controls take more, to match the cost of the draws."""
    images: Annotated[int, Number(1, 10**6, whole=True)] = 500
    """The most held-out images to judge under each condition. Up to ten times as many are judged clean."""

    share: Annotated[float, Number(0.01, 0.5)] = 0.1
    """The share of each batch that is findings. The controls see real images there."""
    findings: Annotated[int, Number(4, 10**6, whole=True)] = 2000
    """The most findings to use. Half are trained on, and of the others, one for each seed is held out."""
    fresh_inputs: Annotated[int, Number(1, 10**9, whole=True)] = 20_000
    """The budget of each fresh campaign, which is run afterwards on the original and on each retrained model.
    One that generates is never longer than the first was."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_the_papers_training(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or values.get("method") != "findings":
            return values
        length = {} if "steps" in values else {"epochs": values.get("epochs") or 5}
        return {**values, **length, "rate": values.get("rate") or 0.001}

    @field_validator("runs", "train_layers", mode="before")
    @classmethod
    def _accept_one(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("precision")
    @classmethod
    def _refuse_float16(cls, precision: str) -> str:
        if precision == "float16":
            raise ValueError("a training would lose its small gradients. Give bfloat16")
        return precision

    @field_validator("train_layers")
    @classmethod
    def _read_layers(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        choices = [choice.strip() for text in texts for choice in text.split(",")]
        return tuple(filter(None, choices)) or ("auto",)

    @model_validator(mode="after")
    def _have_runs(self) -> Self:
        if not self.runs:
            raise SettingsError("No campaign is chosen. Choose a scorecard, or a campaign that has findings.")
        return self

    def command(self) -> str:
        others = {key: value for key, value in self.flag_values().items() if key != "runs"}
        return shell_command(["fuzzlens", self.subcommand, *self.runs, *as_flags(others | {"method": self.method})])
