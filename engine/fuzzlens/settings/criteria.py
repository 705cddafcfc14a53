"""The coverage criteria's parameters."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import model_serializer

from fuzzlens.errors import SettingsError
from fuzzlens.settings.base import Component
from fuzzlens.settings.numbers import Number, spell

_Sigma = Annotated[float, Number(0, 10)]
_TopK = Annotated[int, Number(1, 1000, whole=True)]


class CriterionSettings(Component):
    family = "criterion"
    needs_profile: ClassVar[bool] = False
    is_share: ClassVar[bool] = True
    unit: ClassVar[str] = "neurons"

    @property
    def spelling(self) -> str:
        """As papers quote a criterion: its main parameter comes bare, and always unless it is σ = 0."""
        main = next(iter(type(self).model_fields))
        changed = self.changed()
        bare = [spell(getattr(self, main))] if main != "sigma" or main in changed else []
        rest = [f"{key}={spell(value)}" for key, value in changed.items() if key != main]
        return ":".join([self.name, *bare, *rest])

    @model_serializer
    def _serialise(self) -> Any:  # type: ignore[override]
        return self.spelling


class NcSettings(CriterionSettings):
    """Neurons that some input has switched on."""

    name, title = "nc", "Neuron coverage"
    threshold: Annotated[float, Number(-1000, 1000)] = 0.5
    """A neuron is on above this value."""
    values: Literal["scaled", "raw"] = "scaled"
    """Scaled maps each input's neurons to 0–1 within their layer; raw leaves them as they are."""

    def model_post_init(self, context: Any) -> None:
        if self.values == "scaled" and not 0 <= self.threshold < 1:
            raise SettingsError(
                f"Cannot use nc threshold = {self.threshold:g}: scaled values lie between 0 and 1. "
                "Use a threshold from 0 to below 1, or values=raw."
            )


class KmncSettings(CriterionSettings):
    """Sections of each neuron's usual range that some input has landed in."""

    name, title, unit, needs_profile = "kmnc", "k-multisection coverage", "sections", True
    k: Annotated[int, Number(1, 100_000, whole=True)] = 1000
    """How many equal sections each neuron's range is cut into."""
    sigma: _Sigma = 0
    """Widens each range by this many standard deviations on both sides."""


class NbcSettings(CriterionSettings):
    """Neurons pushed below or above anything seen in the profile data."""

    name, title, unit, needs_profile = "nbc", "Neuron boundary coverage", "corners", True
    sigma: _Sigma = 0
    """Moves both bounds outwards by this many standard deviations."""
    corners: Literal["half", "both"] = "half"
    """Half counts each corner as half a neuron; both counts a neuron only when both of its corners are hit."""


class SnacSettings(CriterionSettings):
    """Neurons pushed above anything seen in the profile data."""

    name, title, needs_profile = "snac", "Strong activation coverage", True
    sigma: _Sigma = 0
    """Moves the upper bound outwards by this many standard deviations."""


class TkncSettings(CriterionSettings):
    """Neurons that have been among the k strongest of their layer."""

    name, title = "tknc", "Top-k coverage"
    k: _TopK = 3
    """How many neurons of each layer count as its strongest."""


class TknpSettings(CriterionSettings):
    """Distinct combinations of every layer's k strongest neurons: a count, not a share."""

    name, title, unit, is_share = "tknp", "Top-k patterns", "patterns", False
    k: _TopK = 1
    """How many neurons of each layer make up its part of the pattern."""
