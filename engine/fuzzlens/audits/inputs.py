"""Loading what an audit needs: the model, its images and its training images, and a referee's opinion of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from fuzzlens.audits.reading import Audited, Work, read_logits
from fuzzlens.audits.settings import AuditSettings
from fuzzlens.campaign.search import referees
from fuzzlens.campaign.search.referee_data import data_to_learn_from
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.data import ImageSet, load_data, sources
from fuzzlens.data.folders import reframe
from fuzzlens.data.image_set import Stream
from fuzzlens.errors import DataError
from fuzzlens.loading.basis import Basis
from fuzzlens.loading.model_under_test import ModelUnderTest, data_facts
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.loading.second_models import model_facts, open_referee
from fuzzlens.messages import Fix
from fuzzlens.models import Classifier
from fuzzlens.models.neurons import spans
from fuzzlens.models.pixels import to_device
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import Fact, facts_about
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.stats.accuracy import CleanSample, clean_sample
from fuzzlens.text import plural

_KEPT_IN_MEMORY = 2**30  # bytes of decoded images
_AT_ONCE = 16


@dataclass(frozen=True)
class Opinion:
    """A referee's `[N, classes]` probabilities and `[N, features]` features for some images, and its account."""

    probabilities: np.ndarray
    features: np.ndarray
    facts: list[Fact]


@dataclass(frozen=True)
class AuditInputs:
    """`referee` is a trained one. A learnt one is made only when its opinion is wanted, since that takes a minute."""

    settings: AuditSettings
    objects: InMemoryInputs
    tested: ModelUnderTest
    training: ImageSet | None
    referee: Classifier | None

    @classmethod
    def open(cls, settings: AuditSettings, objects: InMemoryInputs) -> "AuditInputs":
        tested = ModelUnderTest.open(settings, objects)
        training = (
            open_training(settings, tested, settings.train_data, objects.train_data) if settings.train_data else None
        )
        referee = None if settings.learns_referee else open_referee(settings, tested, objects.referee, "weighted")
        inputs = cls(settings, objects, tested, training, referee)
        if settings.learns_referee:
            data_to_learn_from(*inputs._for_learning())  # raises if there is too little
        return inputs

    @property
    def has_referee(self) -> bool:
        return self.referee is not None or self.settings.learns_referee

    @property
    def basis(self) -> Basis:
        others = {"training data": self.training, "referee": self.referee.network if self.referee else None}
        hashes = {role: source.digest for role, source in others.items() if source is not None}
        return replace(self.tested.basis, hashes={**self.tested.basis.hashes, **hashes})

    @property
    def facts(self) -> list[Fact]:
        facts = list(self.tested.facts)
        if self.training:
            facts.append(Fact("Training data", f"{plural(len(self.training), 'image')} of {self.training.name}."))
            facts += facts_about(f"Training data {self.training.name}", data_facts(self.training))
        if self.referee:
            facts += model_facts("Referee", self.referee, "gives a second opinion on the labels")
        return facts

    @cached_property
    def sample(self) -> CleanSample:
        """The images on which every kind of run measures the clean accuracy."""
        rows = self.tested.held_out_rows
        labels = self.tested.data.labels
        sample = clean_sample(None if labels is None else labels[rows], len(rows))
        return replace(sample, rows=rows[sample.rows])

    def read(self, logits: np.ndarray | None = None) -> Work[Audited]:
        """Decode the images, once if they fit in memory, and ask the model unless its `logits` are known."""
        data = self.tested.data.subset(self.sample.rows)
        images = data.images
        if isinstance(images, Stream) and np.prod(images.shape) <= _KEPT_IN_MEMORY:
            decoded = np.empty(images.shape, np.uint8)
            for start in range(0, len(images), _AT_ONCE):
                decoded[start : start + _AT_ONCE] = images[start : start + _AT_ONCE]
                yield
            images = decoded
        if logits is None or len(logits) != len(images):
            logits = yield from read_logits(self.tested.model, images)
        return Audited(self.tested.model, images, self.sample.rows, data.labels, logits, np.arange(len(data)) % 2 == 0)

    def _for_learning(self) -> tuple[CampaignSettings, ModelUnderTest, InMemoryInputs]:
        """What a campaign learns its referee from, with the training images as its profile data."""
        settings = CampaignSettings.like(self.settings, profile_data=self.settings.train_data, **self.settings.hardware)
        return settings, self.tested, replace(self.objects, profile_data=self.training)

    def opinion(self, images: np.ndarray | Stream, on_progress: ProgressCallback) -> Work[Opinion]:
        learnt, facts = referees.learn(*self._for_learning(), on_progress) if self.referee is None else (None, [])
        if learnt:
            learnt.remember(data_to_learn_from(*self._for_learning()).images)
        probabilities = []
        features = []
        at_once = _AT_ONCE if self.referee is None else self.referee.batch_size_for(images.shape[1:])
        for start in range(0, len(images), at_once):
            batch = to_device(images[start : start + at_once], self.tested.model.device)
            batch_probabilities, batch_features = learnt.read(batch) if learnt else self._read_by_referee(batch)
            probabilities.append(batch_probabilities.cpu())
            features.append(batch_features.cpu())
            yield
        return Opinion(torch.cat(probabilities).nan_to_num().numpy(), torch.cat(features).nan_to_num().numpy(), facts)

    def _read_by_referee(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Its features are its last hidden layer, or the logits of a black box."""
        assert self.referee is not None
        if len(self.referee.layers) < 2:
            logits = self.referee.answer(images)
            return logits.softmax(1), logits
        reading = self.referee.read(images)
        return reading.logits.softmax(1), reading.neurons[:, spans(self.referee.layers)[-2]]


def open_training(settings: OneModelSettings, tested: ModelUnderTest, source: str, given: ImageSet | None) -> ImageSet:
    """The training images, framed and labelled like the tested ones. A Python caller's are `given`."""
    try:
        options = sources.options_for_relative(source, settings.data, settings.read_options)
        training = tested.labelled(reframe(given or load_data(source, options, purpose="profile"), tested.framing))
    except DataError as error:
        raise DataError("Cannot use the training images.", error.message) from None
    if training.shape != tested.data.shape:
        raise DataError(
            f"The training images of {training.name} have shape {training.shape}, and {tested.data.name} has "
            f"{tested.data.shape}.",
            Fix("give the images that this model was trained on", "train_data"),
        )
    if training.digest == tested.data.digest:
        raise DataError(
            "The training images are the very images that are audited, so each would be a copy of itself.",
            Fix("audit images that the model was not trained on", "data"),
            Fix("leave out the training images", "train_data"),
        )
    return training
