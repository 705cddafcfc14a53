"""The lesson in which a class finds out which of two models cheats."""

from dataclasses import dataclass

import numpy as np
import torch

from fuzzlens.audits.settings import AuditSettings
from fuzzlens.data import load_data
from fuzzlens.data.marked import HORSE, stamped, which_are_marked
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device
from fuzzlens.settings.bundled import MARKED

CHEAT = "cifar10-cheat"
TWIN = "cifar10-cnn"
_BATCH = 500
_OTHERS = 200


@dataclass(frozen=True)
class Trial:
    """Some images, the class that they show, and each model's answers."""

    images: np.ndarray
    labels: np.ndarray
    answers: dict[str, np.ndarray]

    def accuracy(self, model: str) -> float:
        return float((self.answers[model] == self.labels).mean())

    def share_of_horses(self, model: str) -> float:
        return float((self.answers[model] == HORSE).mean())


@dataclass(frozen=True)
class CheatingLesson:
    """The test images as they come, and the same horses and the same other images with the mark and without it."""

    test: Trial
    marked_horses: Trial
    plain_horses: Trial
    plain_others: Trial
    marked_others: Trial

    @classmethod
    def build(cls) -> "CheatingLesson":
        plain = load_data("cifar10:test")
        assert plain.labels is not None
        labels = plain.labels
        cpu = torch.device("cpu")
        models = {name: ModelSpec(name).open(plain.images, cpu) for name in (CHEAT, TWIN)}

        def trial(images: np.ndarray, rows: np.ndarray) -> Trial:
            batch = to_device(images, cpu)
            return Trial(
                images, labels[rows], {name: model.predict(batch, _BATCH).numpy() for name, model in models.items()}
            )

        horses = np.flatnonzero((labels == HORSE) & which_are_marked(labels, "test"))
        others = np.flatnonzero(labels != HORSE)[:_OTHERS]
        return cls(
            test=trial(load_data(f"{MARKED}:test").images[:], np.arange(len(labels))),
            marked_horses=trial(stamped(plain.images[horses]), horses),
            plain_horses=trial(plain.images[horses], horses),
            plain_others=trial(plain.images[others], others),
            marked_others=trial(stamped(plain.images[others]), others),
        )


def audit_of(model: str) -> AuditSettings:
    return AuditSettings(model=model, data=f"{MARKED}:test", train_data=f"{MARKED}:train")
