"""The coverage criteria's parameters."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import model_serializer

from fuzzlens.errors import SettingsError
from fuzzlens.settings.base import Component
from fuzzlens.settings.numbers import Number, spell

_Sigma = Annotated[float, Number(0, 10)]
_TopK = Annotated[int, Number(1, 1000, whole=True)]
_Slack = Annotated[float, Number(0, 0.2)]
_Ratio = Annotated[float, Number(1.01, 1000)]
_Upper = Annotated[float, Number(0, 10**9)]


class CriterionSettings(Component):
    family = "criterion"
    needs_profile: ClassVar[bool] = False
    needs_parents: ClassVar[bool] = False
    is_share: ClassVar[bool] = True
    always_spelt: ClassVar[bool] = True  # its first parameter, even at the default
    unit: ClassVar[str] = "neurons"

    @property
    def spelling(self) -> str:
        """As papers quote a criterion: its first parameter comes bare."""
        main, changed = next(iter(type(self).model_fields), None), self.changed()
        bare = [spell(getattr(self, main))] if main and (self.always_spelt or main in changed) else []
        rest = [f"{key}={spell(value)}" for key, value in changed.items() if key != main]
        return ":".join([self.name, *bare, *rest])

    @property
    def cells_per_neuron(self) -> int:
        """0 for a criterion whose cells do not belong to single neurons."""
        return 0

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

    @property
    def cells_per_neuron(self) -> int:
        return 1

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

    @property
    def cells_per_neuron(self) -> int:
        return self.k


class NbcSettings(CriterionSettings):
    """Neurons pushed below or above anything seen in the profile data."""

    name, title, unit, needs_profile = "nbc", "Neuron boundary coverage", "corners", True
    always_spelt = False
    sigma: _Sigma = 0
    """Moves both bounds outwards by this many standard deviations."""
    corners: Literal["half", "both"] = "half"
    """Half counts each corner as half a neuron; both counts a neuron only when both of its corners are hit."""

    @property
    def cells_per_neuron(self) -> int:
        return 2


class SnacSettings(CriterionSettings):
    """Neurons pushed above anything seen in the profile data."""

    name, title, needs_profile, always_spelt = "snac", "Strong activation coverage", True, False
    sigma: _Sigma = 0
    """Moves the upper bound outwards by this many standard deviations."""

    @property
    def cells_per_neuron(self) -> int:
        return 1


class TkncSettings(CriterionSettings):
    """Neurons that have been among the k strongest of their layer."""

    name, title = "tknc", "Top-k coverage"
    k: _TopK = 3
    """How many neurons of each layer count as its strongest."""

    @property
    def cells_per_neuron(self) -> int:
        return 1


class TknpSettings(CriterionSettings):
    """Distinct combinations of every layer's k strongest neurons: a count, not a share."""

    name, title, unit, is_share = "tknp", "Top-k patterns", "patterns", False
    k: _TopK = 1
    """How many neurons of each layer make up its part of the pattern."""


class SurpriseSettings(CriterionSettings):
    unit, needs_profile = "buckets", True
    buckets: Annotated[int, Number(1, 1_000_000, whole=True)] = 1000
    """How many equal buckets the range of scores is cut into."""
    upper: _Upper = 0
    """The buckets run from 0 to this score. At 0, they span three times the scores of the profile data."""
    traces: Annotated[int, Number(10, 100_000, whole=True)] = 5000
    """How many profile images an input is compared with. They are sampled if there are more."""
    layer: str = ""
    """The layer whose neurons are compared. By default, the last before the logits."""


class LscSettings(SurpriseSettings):
    """Degrees of surprise reached, by how unlikely an input's neurons are for its predicted class."""

    name, title = "lsc", "Likelihood surprise"


class DscSettings(SurpriseSettings):
    """Degrees of surprise reached, by how far an input lies from its predicted class towards another."""

    name, title = "dsc", "Distance surprise"
    upper: _Upper = 2
    """The buckets run from 0 to this score. At 0, they span three times the scores of the profile data."""


class PairSettings(CriterionSettings):
    needs_parents, always_spelt = True, False


class SscSettings(PairSettings):
    """Pairs where one neuron's change of sign, alone in its layer, flipped a neuron of the next."""

    name, title, unit = "ssc", "Sign-sign coverage", "pairs"
    slack: _Slack = 0.01
    """The share of a layer that may change sign at once. One neuron always may."""


class SvcSettings(PairSettings):
    """Pairs where one neuron's change of sign, alone in its layer, scaled a neuron of the next."""

    name, title, unit = "svc", "Sign-value coverage", "pairs"
    ratio: _Ratio = 2
    """The factor by which a neuron must grow or shrink, keeping its sign."""
    slack: _Slack = 0.01
    """The share of a layer that may change sign at once. One neuron always may."""


class VscSettings(PairSettings):
    """Neurons that a mutation flipped, while the layer before kept every sign."""

    name, title = "vsc", "Value-sign coverage"


class VvcSettings(PairSettings):
    """Neurons that a mutation scaled, while the layer before kept every sign."""

    name, title = "vvc", "Value-value coverage"
    ratio: _Ratio = 5
    """The factor by which a neuron must grow or shrink, keeping its sign."""


class NlcSettings(CriterionSettings):
    """How widely the inputs spread each layer's neurons, by their covariance: a size, not a share."""

    name, title, unit, is_share = "nlc", "NeuraL coverage", "covariance", False


class NoveltySettings(CriterionSettings):
    """TensorFuzz's inputs whose logits lie far from all earlier ones: a count, not a share."""

    name, title, unit, is_share = "novelty", "Nearest-neighbour novelty", "novel inputs", False
    distance: Annotated[float, Number(1e-3, 10**6)] = 1
    """How far an input's logits must be from the nearest of the last 20,000 novel ones."""
