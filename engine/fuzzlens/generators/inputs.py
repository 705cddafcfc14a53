"""The model, data and referee of a generator, for training it and for measuring it."""

from dataclasses import dataclass

import numpy as np

from fuzzlens.data import ImageSet
from fuzzlens.errors import DataError
from fuzzlens.gan.generator_file import GeneratorMetadata
from fuzzlens.gan.networks import MAX_SIDE, AnyLabelClassifier
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.generators.store import training_of
from fuzzlens.loading.model_under_test import ModelUnderTest, data_facts
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.loading.second_models import model_facts, open_referee
from fuzzlens.messages import Fix
from fuzzlens.models import Classifier, Network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.records import Fact

LEAST_PER_CLASS = 100
_LEAST_IMAGES = 4
_NO_REFEREE = (
    "There is no referee, so label kept is measured by the generator's own label classifier, and will read too high."
)
_JUDGE_CONVENTION = "weighted"  # a judge's neurons are read too, as the features of the Fréchet distance


@dataclass(frozen=True)
class GeneratorInputs:
    """What a generator is trained on and measured against. `labels` are those of `data`, which must have some."""

    model: Classifier
    data: ImageSet
    labels: np.ndarray
    referee: Classifier | None

    @classmethod
    def open(cls, settings: GeneratorSettings) -> "GeneratorInputs":
        """Load them as a FuzzGAN campaign would, and refuse data that no generator can learn."""
        tested = ModelUnderTest.open(settings, InMemoryInputs(), "fuzzgan")
        tested.model.require_neurons("A generator")
        data = tested.data
        height, width, _ = data.shape
        if max(height, width) > MAX_SIDE:
            raise DataError(
                f"{data.name} has images of {height}×{width}, and the generator draws at most {MAX_SIDE}×{MAX_SIDE}.",
                Fix("shrink the images", "size"),
                Fix("fuzz this model with the deephunter strategy"),
            )
        if data.labels is None or len(data) < _LEAST_IMAGES:
            raise DataError(f"{data.name} has no labels, or hardly any images. Give the labelled training set.")
        referee = open_referee(settings, tested, convention=_JUDGE_CONVENTION)
        if referee:
            referee.require_neurons("A generator's referee", Fix("use none", "referee", "none"))
        return cls(model=tested.model, data=data, labels=data.labels, referee=referee)

    @property
    def classes(self) -> list[int]:
        """The classes that the data has images of."""
        return np.unique(self.labels).tolist()

    def judge(self, keeper: AnyLabelClassifier) -> Classifier:
        """The model that says what a generated image shows: the referee, if there is one.

        Otherwise it is `keeper`, the generator's own label classifier, which flatters images trained to please it.
        """
        if self.referee:
            return self.referee
        network = Network.copy_of("the generator's own label classifier", keeper)
        spec = ModelSpec(network.name, in_memory=network, convention=_JUDGE_CONVENTION)
        return spec.open(self.data.images, self.model.device)

    def warnings(self) -> list[str]:
        warnings = []
        classes, counts = np.unique(self.labels, return_counts=True)
        if counts.min() < LEAST_PER_CLASS:
            warnings.append(
                f"There is too little data: class {classes[counts.argmin()]} has {counts.min()} images. Below about "
                f"{LEAST_PER_CLASS} a class, a generator copies them or draws blurs. Give more if you can."
            )
        if self.referee is None:
            warnings.append(_NO_REFEREE)
        return warnings


def training_facts(inputs: GeneratorInputs) -> list[Fact]:
    facts = [*inputs.model.facts, *data_facts(inputs.data)]
    if inputs.referee:
        facts += model_facts("Referee", inputs.referee, "measures how many images keep their label")
    return facts


def generator_warnings(source: str, metadata: GeneratorMetadata) -> list[str]:
    """What a generator's training warned of. A file of version 1 does not say, but its training does."""
    warnings = metadata.warnings
    if not warnings and (training := training_of(source)):
        warnings = training.meta("setup")["warnings"] + training.diagnosis()
    return [warning for warning in warnings if warning != _NO_REFEREE]  # that is about the training's own figures
