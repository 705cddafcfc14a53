"""The second model that checks whether a failure still shows its label."""

from dataclasses import dataclass

from torch import Tensor

from fuzzlens.models import Classifier
from fuzzlens.models.transfers import send
from fuzzlens.oracle.calibration import Calibration


@dataclass(frozen=True)
class Referee:
    """A model that confirms a failure if it gives the expected label a probability of at least `confidence`.

    If it has been `calibrated`, some classes may need more, or may not be judged at all.
    """

    model: Classifier
    confidence: float
    calibrated: Calibration | None = None

    @property
    def name(self) -> str:
        return self.model.network.name

    @property
    def digest(self) -> str:
        return self.model.network.digest

    @property
    def calibration(self) -> Calibration:
        return self.calibrated or Calibration(self.confidence)

    def probabilities(self, images: Tensor) -> Tensor:
        """The `[batch, classes]` probabilities of uint8 images."""
        return self.model.answer(send(images, self.model.device)).softmax(1).nan_to_num()

    def opinion(self, images: Tensor, labels: Tensor, seeds: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Its own class for each uint8 image, and its probability of the expected label.

        It has learnt from none of the images' `seeds`, so unlike a `LearntReferee` it does not look at them.
        """
        return opinion_from(self.probabilities(images), labels)


def opinion_from(probabilities: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest class in each row of `probabilities`, and the probability of the row's label."""
    return probabilities.argmax(1), probabilities.gather(1, send(labels, probabilities.device)[:, None])[:, 0]
