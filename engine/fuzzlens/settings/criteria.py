"""The coverage criteria's parameters."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import model_serializer

from fuzzlens.errors import SettingsError
from fuzzlens.settings.components import Component
from fuzzlens.settings.numbers import Number, spell

_Sigma = Annotated[float, Number(0, 10)]
_TopK = Annotated[int, Number(1, 1000, whole=True)]
_Slack = Annotated[float, Number(0, 0.2)]
_Ratio = Annotated[float, Number(1.01, 1000)]
_Upper = Annotated[float, Number(0, 10**9)]


class CriterionSettings(Component):
    """The parameters of one coverage criterion, and what it needs."""

    family = "criterion"
    needs_neurons: ClassVar[bool] = True  # and not only logits
    needs_profile: ClassVar[bool] = False
    needs_parents: ClassVar[bool] = False  # it compares a mutant with the image that it was made from
    is_share: ClassVar[bool] = True  # and not a count
    always_spelt: ClassVar[bool] = True  # its first parameter, even at the default
    unit: ClassVar[str] = "neurons"

    @property
    def spelling(self) -> str:
        """The criterion as papers quote it, with its first parameter bare: `kmnc:1000:sigma=0.5`."""
        changed = self.changed()
        parts = [self.name]
        first = next(iter(type(self).model_fields), None)
        if first and (self.always_spelt or first in changed):
            parts.append(spell(getattr(self, first)))
        parts += [f"{key}={spell(value)}" for key, value in changed.items() if key != first]
        return ":".join(parts)

    @property
    def cells_per_neuron(self) -> int:
        """How many cells each neuron has; 0 for a criterion whose cells do not belong to single neurons."""
        return 0

    @model_serializer
    def _serialise(self) -> Any:  # type: ignore[override]
        return self.spelling


class NcSettings(CriterionSettings):
    """Neurons that some input has switched on."""

    name = "nc"
    title = "Neuron coverage"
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

    name = "kmnc"
    title = "k-multisection coverage"
    unit = "sections"
    needs_profile = True
    k: Annotated[int, Number(1, 100_000, whole=True)] = 1000
    """How many equal sections each neuron's range is cut into."""
    sigma: _Sigma = 0
    """Widens each range by this many standard deviations on both sides."""

    @property
    def cells_per_neuron(self) -> int:
        return self.k


class NbcSettings(CriterionSettings):
    """Neurons pushed below or above anything seen in the profile data."""

    name = "nbc"
    title = "Neuron boundary coverage"
    unit = "corners"
    needs_profile = True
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

    name = "snac"
    title = "Strong activation coverage"
    needs_profile = True
    always_spelt = False
    sigma: _Sigma = 0
    """Moves the upper bound outwards by this many standard deviations."""

    @property
    def cells_per_neuron(self) -> int:
        return 1


class TkncSettings(CriterionSettings):
    """Neurons that have been among the k strongest of their layer."""

    name = "tknc"
    title = "Top-k coverage"
    k: _TopK = 3
    """How many neurons of each layer count as its strongest."""

    @property
    def cells_per_neuron(self) -> int:
        return 1


class TknpSettings(CriterionSettings):
    """Distinct combinations of every layer's k strongest neurons: a count, not a share."""

    name = "tknp"
    title = "Top-k patterns"
    unit = "patterns"
    is_share = False
    k: _TopK = 1
    """How many neurons of each layer make up its part of the pattern."""


class SurpriseSettings(CriterionSettings):
    """What the two kinds of surprise coverage share."""

    unit = "buckets"
    needs_profile = True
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

    name = "lsc"
    title = "Likelihood surprise"


class DscSettings(SurpriseSettings):
    """Degrees of surprise reached, by how far an input lies from its predicted class towards another."""

    name = "dsc"
    title = "Distance surprise"
    upper: _Upper = 2
    """The buckets run from 0 to this score. At 0, they span three times the scores of the profile data."""


class PairSettings(CriterionSettings):
    """What the criteria on pairs of neurons in adjacent layers share."""

    needs_parents = True
    always_spelt = False


class SscSettings(PairSettings):
    """Pairs where one neuron's change of sign, alone in its layer, flipped a neuron of the next."""

    name = "ssc"
    title = "Sign-sign coverage"
    unit = "pairs"
    slack: _Slack = 0.01
    """The share of a layer that may change sign at once. One neuron always may."""


class SvcSettings(PairSettings):
    """Pairs where one neuron's change of sign, alone in its layer, scaled a neuron of the next."""

    name = "svc"
    title = "Sign-value coverage"
    unit = "pairs"
    ratio: _Ratio = 2
    """The factor by which a neuron must grow or shrink, keeping its sign."""
    slack: _Slack = 0.01
    """The share of a layer that may change sign at once. One neuron always may."""


class VscSettings(PairSettings):
    """Neurons that a mutation flipped, while the layer before kept every sign."""

    name = "vsc"
    title = "Value-sign coverage"


class VvcSettings(PairSettings):
    """Neurons that a mutation scaled, while the layer before kept every sign."""

    name = "vvc"
    title = "Value-value coverage"
    ratio: _Ratio = 5
    """The factor by which a neuron must grow or shrink, keeping its sign."""


class CombinationSettings(CriterionSettings):
    """What DeepCT's two criteria on combinations of a layer's neurons share."""

    t: Annotated[int, Number(1, 6, whole=True)] = 2
    """How many neurons of one layer make a combination."""
    threshold: Annotated[float, Number(-1000, 1000)] = 0
    """A neuron is on above this value."""
    combinations: Annotated[int, Number(1, 100_000, whole=True)] = 20_000
    """The most combinations that are followed, shared equally among the layers. A layer with more is sampled."""


class DenseSettings(CombinationSettings):
    """On-and-off patterns that some input has shown, among every t neurons of a layer (DeepCT)."""

    name = "tway_dense"
    title = "t-way dense coverage"
    unit = "patterns"


class SparseSettings(CombinationSettings):
    """Combinations of t neurons of a layer that have shown all their on-and-off patterns (DeepCT)."""

    name = "tway_sparse"
    title = "t-way sparse coverage"
    unit = "combinations"


class NlcSettings(CriterionSettings):
    """How widely the inputs spread each layer's neurons, by their covariance: a size, not a share."""

    name = "nlc"
    title = "NeuraL coverage"
    unit = "covariance"
    is_share = False


class NoveltySettings(CriterionSettings):
    """TensorFuzz's inputs whose logits lie far from all earlier ones: a count, not a share."""

    name = "novelty"
    title = "Nearest-neighbour novelty"
    unit = "novel inputs"
    needs_neurons = False
    is_share = False
    distance: Annotated[float, Number(1e-3, 10**6)] = 1
    """How far an input's logits must be from the nearest of the last 20,000 novel ones."""
