"""A diff as a run. Each changed image is made once, and is shown to both models."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fuzzlens.campaign.model_under_test import InMemoryInputs
from fuzzlens.diffs.framing import TwoFramings, as_picture
from fuzzlens.diffs.inputs import DiffInputs
from fuzzlens.models import Network
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.runs.diffs import OLD, DiffSetup
from fuzzlens.runs.scorecards import CLEAN, Answers
from fuzzlens.scorecards.changes import at_severities, image_keys
from fuzzlens.scorecards.sweep import Group, Sweep, predict
from fuzzlens.settings.diff import DiffSettings
from fuzzlens.settings.scorecard import SEVERITIES


class _BothModels:
    """Asks the two models, and gives their answers in the classes that they share."""

    def __init__(self, inputs: DiffInputs, setup: DiffSetup) -> None:
        self.device = inputs.old.device
        self.fill = setup.fill
        self._inputs = inputs
        self._batch_size = setup.batch_size
        self._old_classes = torch.tensor([*range(inputs.old.classes), setup.no_answer], device=self.device)
        self._new_classes = torch.tensor([*inputs.matching.of_new, setup.no_answer], device=self.device)

    def answer(self, for_old: Tensor, for_new: Tensor, copies: int) -> Tensor:
        """The classes as `[N, copies, 2]`, for batches in which each image has its copies together."""
        old = self._old_classes[predict(self._inputs.old, for_old, self._batch_size)]
        new = self._new_classes[predict(self._inputs.new, for_new, self._batch_size)]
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

    def answer_under(self, condition: str) -> Tensor:
        changed = at_severities(self._images, self._keys, condition, SEVERITIES, self._models.fill)
        return self._models.answer(changed, changed, copies=len(SEVERITIES))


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

    def answer_under(self, condition: str) -> Tensor:
        pictures: list[Image.Image] = []
        for image, key in zip(self.clean_images, self._keys, strict=True):
            on_device = to_device(image[None], self._models.device)
            changed = at_severities(on_device, np.array([key]), condition, SEVERITIES, self._models.fill)
            pictures += map(as_picture, to_host(changed))
        return self._answer(pictures, copies=len(SEVERITIES))

    def _answer(self, pictures: Sequence[Image.Image], copies: int) -> Tensor:
        for_old = np.stack([self._framings.old.apply(picture) for picture in pictures])
        for_new = np.stack([self._framings.new.apply(picture) for picture in pictures])
        device = self._models.device
        return self._models.answer(to_device(for_old, device), to_device(for_new, device), copies)


class DiffJob(Sweep):
    """The job of a diff. `supplied` and `new_network` are a Python caller's objects."""

    setup: DiffSetup

    def __init__(
        self, settings: DiffSettings, supplied: InMemoryInputs | None = None, new_network: Network | None = None
    ) -> None:
        self.settings = settings
        self._inputs = DiffInputs.open(settings, supplied or InMemoryInputs(), new_network)
        self.facts = self._inputs.facts
        super().__init__(self._inputs.setup, self._inputs.rows)

    def _open_group(self, rows: np.ndarray) -> Group:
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
