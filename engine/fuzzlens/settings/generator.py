"""Everything that defines a generator's training."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.settings import bundled
from fuzzlens.settings.base import Settings, without_conflicts
from fuzzlens.settings.model_and_data import ModelAndDataSettings
from fuzzlens.settings.numbers import Number

_Weight = Annotated[float, Number(0, 1000)]
_Steps = Annotated[int, Number(1, 10**7, whole=True)]


class Objective(Settings):
    """The loss that steers a generator towards a model's faults."""

    kind: Literal["bounded", "paper"] = "bounded"
    """Bounded stops pushing once the model is wrong, and holds each image to its label. Paper is the loss as
    published, whose error term has no limit, so its images soon stop showing their class."""
    error: _Weight = 0.3
    """λ1, the weight of making the model wrong."""
    neuron: _Weight = 4
    """λ2, the weight of raising the target neuron."""
    layers: dict[str, _Weight] = Field(default_factory=dict)
    """λ2 for particular layers, by name."""
    keeper: _Weight = 3
    """The weight of keeping the label, by a frozen classifier that is not the referee. Bounded only."""
    anchor: _Weight = 16
    """The weight of staying near what the first stage drew from the same noise, which keeps variety. Bounded only."""

    @field_validator("layers", mode="before")
    @classmethod
    def _read_pairs(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        pairs = [pair.rsplit("=", 1) for pair in value.split(",") if pair.strip()]
        if any(len(pair) != 2 for pair in pairs):
            raise ValueError("write each layer's name with its weight, as in relu1=4")
        return without_conflicts([(name.strip(), weight) for name, weight in pairs], "the layer")

    @classmethod
    def parse(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = {"kind": value}
        return cls.build(value) if isinstance(value, Mapping) else value

    @classmethod
    def _prefix(cls) -> str:
        return "objective "


class GeneratorSettings(ModelAndDataSettings):
    """One training of a generator: the data that it learns to draw, and the model that it is steered towards."""

    why_no_learnt_referee = (
        "A learnt referee is too slow to watch a generator's training. Train with another referee or none, "
        "and give --referee learn to the campaign that uses the generator."
    )

    model: str = "lenet1"
    """The model whose faults to steer towards, named as in a campaign."""
    data: str = "mnist:train"
    """The labelled images to imitate, at most 64×64, named as in a campaign."""
    referee: str = "auto"
    """A second model that only watches, and measures how many images keep their label; or auto, or none."""
    reuse: str | None = None
    """A generator that has already learnt this data. Its first stage is kept, and only the steering is trained."""
    architecture: Literal["auto", "small", "photo"] = "auto"
    """Small networks learn digits and symbols in minutes. Photo networks are larger, and need tens of thousands of
    steps. Auto takes photo for colour images, and a reused generator's own."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """What photo networks compute in while they learn the data. Bfloat16 is quicker on hardware that has it, and far
    slower on any other."""
    learn_steps: _Steps = 3000
    """Steps spent learning to draw the data, each on one batch of images."""
    steer_steps: Annotated[int, Number(0, 10**7, whole=True)] = 1500
    """Steps of 64 images spent steering towards the model's faults. At 0, campaigns rely on refinement alone."""
    pose: bool = False
    """Whether the generator may also shift, turn and stretch its images. Most failures then come from that, which the
    warps find with no generator. Bounded only."""
    objective: Annotated[Objective, BeforeValidator(Objective.parse)] = Objective()
    """The loss of the steering stage."""

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        # A training that stored neither setting was made with these values.
        return super().from_stored({"architecture": "small", "pose": True, **values})

    @model_validator(mode="after")
    def _require_something_to_train(self) -> Self:
        if self.reuse and self.steer_steps == 0:
            raise SettingsError(
                f"With no steering there is nothing to train. Give {self.reuse} to a campaign as it is, "
                "with --strategy fuzzgan:refine=20."
            )
        return self

    @field_validator("referee_data", "referee_images")
    @classmethod
    def _refuse_calibration(cls, value: Any) -> Any:
        if value is not None:
            raise ValueError("a training's referee confirms no findings, so it is not calibrated. Leave this out")
        return value

    @property
    def referee_source(self) -> str | None:
        return bundled.referee_for(self.referee, self.model, self.data)

    @property
    def title(self) -> str:
        return self.name or "Generator"
