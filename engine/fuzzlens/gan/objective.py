"""The loss that steers a generator, as settings."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from fuzzlens.settings.base import Flag, Settings, without_conflicts
from fuzzlens.settings.numbers import Number

_Weight = Annotated[float, Number(0, 1000)]


class Objective(Settings):
    """The loss that steers a generator towards a model's faults."""

    kind: Literal["bounded", "paper"] = "bounded"
    """Bounded stops pushing once the model is wrong, and holds each image to its label. Paper is the loss as
    published, whose error term has no limit, so its images soon stop showing their class."""
    error: _Weight = 0.3
    """λ1, the weight of making the model wrong."""
    neuron: _Weight = 4
    """λ2, the weight of raising the target neuron."""
    layers: Annotated[dict[str, _Weight], Flag("LAYER=N")] = Field(default_factory=dict)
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
