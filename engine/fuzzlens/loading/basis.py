"""What a run's results rest on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from fuzzlens.data import ImageSet
from fuzzlens.loading.scope import Scope

if TYPE_CHECKING:
    from fuzzlens.models import Classifier


class Examinee(NamedTuple):
    """A model, and the images that it is tested on. A process that has only the model gives None."""

    model: "Classifier"
    data: ImageSet | None


@dataclass(frozen=True)
class Basis:
    """All that must stay as it is for a run's results to be about one thing. `runs.pins` stores and checks it.

    Attributes:
        hashes: of each model's weights, each set of images and each function, by its role, such as `new model`.
        models: by the same roles. The same weights can sit in edited code, which shows only in the answers.
        scope: what the run was given to test, if it may have a gate.
    """

    hashes: Mapping[str, str] = field(default_factory=dict)
    models: Mapping[str, Examinee] = field(default_factory=dict)
    scope: Scope | None = None
