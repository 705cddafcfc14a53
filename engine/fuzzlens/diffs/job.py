"""A diff as a run. Each changed image is made once, and is shown to both models."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fuzzlens.diffs.framing import TwoFramings, as_picture
from fuzzlens.diffs.inputs import DiffInputs
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.diffs.store import OLD, DiffSetup
from fuzzlens.loading.basis import Basis
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import Fact
from fuzzlens.sweep.changes import at_severities, image_keys
from fuzzlens.sweep.job import ImageGroup, SweepJob
from fuzzlens.sweep.store import CLEAN, Answers, SweptCondition


class _BothModels:
    """Asks the two models, and gives their answers in the classes that they share."""

    def __init__(self, inputs: DiffInputs, setup: DiffSetup) -> None:
        self.device = inputs.old.device
        self._setup = setup
        self._inputs = inputs
        self._batch_size = setup.batch_size
        self._old_classes = torch.tensor([*range(inputs.old.classes), setup.no_answer], device=self.device)
        self._new_classes = torch.tensor([*inputs.matching.of_new, setup.no_answer], device=self.device)

    def change(self, images: Tensor, keys: np.ndarray, condition: SweptCondition) -> Tensor:
        return at_severities(images, keys, condition.name, condition.severities, self._setup.fill, self._setup.tables)

    def answer(self, for_old: Tensor, for_new: Tensor, copies: int) -> Tensor:
        """The classes as `[N, copies, 2]`, for batches in which each image has its copies together."""
        old = self._old_classes[self._inputs.old.predict(for_old, self._batch_size)]
        new = self._new_classes[self._inputs.new.predict(for_new, self._batch_size)]
        return torch.stack([old, new], dim=1).view(-1, copies, 2)


class _SharedFrame:
    """A group of images, uint8 `[N, H, W, C]`, that both models take as they are."""

    def __init__(self, clean_images: np.ndarray, keys: np.ndarray, models: _BothModels) -> None:
        self.clean_images = clean_images
        self._images = to_device(clean_images, models.device)
        self._keys = keys
        self._models = models

    def answer_clean(self) -> Tensor:
        return self._models.answer(self._images, self._images, copies=1)

    def answer_under(self, condition: SweptCondition) -> Tensor:
        changed = self._models.change(self._images, self._keys, condition)
        return self._models.answer(changed, changed, copies=len(condition.severities))


class _OwnFrames:
    """A group of image files that are changed whole, each in its own shape, and then framed for each model."""

    def __init__(self, framings: TwoFramings, rows: np.ndarray, keys: np.ndarray, models: _BothModels) -> None:
        self._framings = framings
        self._keys = keys
        self._models = models
        self.clean_images = []
        self._clean_answers = []
        for row in rows:  # one at a time, because a camera's file is large once it is decoded
            picture = framings.read(row)
            self.clean_images.append(framings.whole(picture))
            self._clean_answers.append(self._answer([picture], copies=1))

    def answer_clean(self) -> Tensor:
        return torch.cat(self._clean_answers)

    def answer_under(self, condition: SweptCondition) -> Tensor:
        pictures: list[Image.Image] = []
        for image, key in zip(self.clean_images, self._keys, strict=True):
            on_device = to_device(image[None], self._models.device)
            changed = self._models.change(on_device, np.array([key]), condition)
            pictures += map(as_picture, to_host(changed))
        return self._answer(pictures, copies=len(condition.severities))

    def _answer(self, pictures: Sequence[Image.Image], copies: int) -> Tensor:
        for_old = np.stack([self._framings.old.apply(picture) for picture in pictures])
        for_new = np.stack([self._framings.new.apply(picture) for picture in pictures])
        device = self._models.device
        return self._models.answer(to_device(for_old, device), to_device(for_new, device), copies)


class DiffJob(SweepJob):
    """The job of a diff."""

    setup: DiffSetup

    def __init__(self, settings: DiffSettings, inputs: DiffInputs) -> None:
        self.settings = settings
        self._inputs = inputs
        super().__init__(inputs.setup, inputs.sample)

    @classmethod
    def build(cls, settings: DiffSettings, objects: InMemoryInputs, on_progress: ProgressCallback) -> Self:
        return cls(settings, DiffInputs.open(settings, objects))

    def account(self) -> list[Fact]:
        return self._inputs.facts

    def basis(self) -> Basis:
        return self._inputs.basis

    def _open_group(self, rows: np.ndarray) -> ImageGroup:
        keys = image_keys(self.settings.random_seed, rows.tolist())
        models = _BothModels(self._inputs, self.setup)
        if self._inputs.framings:
            return _OwnFrames(self._inputs.framings, rows, keys, models)
        return _SharedFrame(self._inputs.data.images[rows], keys, models)

    def _labels(self, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        labels = self._inputs.data.labels
        if labels is None:
            return predictions[:, CLEAN, OLD]
        return labels[rows]

    def _are_examples(self, answers: Answers) -> np.ndarray:
        old, new = self.setup.are_right(answers)
        return np.concatenate([old & ~new, new & ~old], axis=1)
