"""The second model that checks whether a failure still shows its label."""

from dataclasses import dataclass

from torch import Tensor

from fuzzlens.models import Classifier


@dataclass(frozen=True)
class Referee:
    """A model that confirms a failure if it gives the expected label a probability of at least `confidence`."""

    model: Classifier
    confidence: float

    def opinion(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Its own class for each uint8 image, and its probability of the expected label."""
        probabilities = self.model.answer(images).softmax(1).nan_to_num()
        return probabilities.argmax(1), probabilities.gather(1, labels[:, None])[:, 0]
