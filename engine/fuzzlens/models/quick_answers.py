"""A model's classes at the speed of reduced precision, which are those of float32 all the same.

Rounding can only change an answer whose lead is small, so those are read again in float32. How small is measured on the
model itself, from every image that is read both ways.
"""

import math
import time
from collections.abc import Callable

import torch
from torch import Tensor

from fuzzlens.models.devices import quick_precision, reduced_precision
from fuzzlens.models.outputs import lead, predicted_classes

_IMAGES_BEFORE_TRIAL = 32  # so that a glance at a few images never pays for one
_TRIAL_IMAGES = 96
_TRIAL_BATCHES = 4  # at least
_SAFE_ERRORS = 4  # a lead of this many root-mean-square errors is trusted
_CHECK_EVERY = 61  # images. A prime, so that it falls on every severity in turn
_MOST_COST = 0.9  # of float32's, for reduced precision to be worth it


class QuickAnswers:
    """Gives `predicted_classes` of what `answer` gives for uint8 images.

    Under `auto`, it keeps to float32 for good once reduced precision fails, proves no faster, or has erred.

    Attributes:
        precision: what it reads in first.
    """

    def __init__(self, answer: Callable[[Tensor], Tensor], device: torch.device, setting: str) -> None:
        self._answer = answer
        self._device = device
        self._may_give_up = setting == "auto"
        self.precision = quick_precision(device) if self._may_give_up else setting
        self._exact_images = 0
        self._quick_images = 0
        self._images_read_again = 0
        self._seconds: list[tuple[float, float]] = []  # an image's in each batch of the trial: rough, and exact
        self._squared_errors = 0.0
        self._errors_counted = 0

    def classes(self, images: Tensor, batch_size: int) -> Tensor:
        """The close calls among all the images are read again together, so it pays to give several batches."""
        if self.precision != "float32" and not self._is_on_trial and len(images):
            return self._read_quickly(images, batch_size)
        return torch.cat([self._read_exactly(batch) for batch in images.split(batch_size)])

    def _read_exactly(self, images: Tensor) -> Tensor:
        is_early = self._exact_images < _IMAGES_BEFORE_TRIAL
        self._exact_images += len(images)
        if self.precision != "float32" and self._is_on_trial and len(images) and not is_early:
            return self._try_both(images)
        return predicted_classes(self._answer(images))

    @property
    def _is_on_trial(self) -> bool:
        return self._errors_counted < _TRIAL_IMAGES or len(self._seconds) < _TRIAL_BATCHES

    @property
    def _cost(self) -> float:
        """Over float32's. Each has its best time, since a new size of batch or a busy moment can slow any one."""
        rough, exact = zip(*self._seconds, strict=True)
        return min(rough) / min(exact)

    def _rough_logits(self, images: Tensor) -> Tensor:
        with reduced_precision(self._device, self.precision):
            return self._answer(images).float()

    def _try_both(self, images: Tensor) -> Tensor:
        exact, exact_seconds = _timed(self._answer, images)
        try:
            rough, rough_seconds = _timed(self._rough_logits, images)
        except Exception:  # a model's own code may refuse another type in any way
            if not self._may_give_up:
                raise
            self.precision = "float32"
        else:
            self._seconds.append((rough_seconds / len(images), exact_seconds / len(images)))
            self._count_errors(rough, exact)
            if not self._is_on_trial and self._cost > _MOST_COST:
                self._give_up()
        return predicted_classes(exact)

    def _read_quickly(self, images: Tensor, batch_size: int) -> Tensor:
        rough = torch.cat([self._rough_logits(batch) for batch in images.split(batch_size)])
        classes = rough.argmax(dim=1)
        safe_lead = _SAFE_ERRORS * math.sqrt(self._squared_errors / self._errors_counted)
        is_trusted = (lead(rough, classes) > safe_lead) & rough.isfinite().all(dim=1)
        is_checked = (self._quick_images + torch.arange(len(images), device=images.device)) % _CHECK_EVERY == 0
        rows = (is_checked | ~is_trusted).nonzero().flatten()
        self._quick_images += len(images)
        if len(rows) == 0:
            return classes

        exact = torch.cat([self._answer(batch) for batch in images[rows].split(batch_size)])
        exact_classes = predicted_classes(exact)
        if (is_trusted[rows] & (exact_classes != classes[rows])).any():
            self.precision = "float32"
            return self.classes(images, batch_size)
        self._count_errors(rough[rows], exact)
        self._images_read_again += len(rows)
        cost = self._cost + self._images_read_again / self._quick_images
        if cost > 1 and self._quick_images > _TRIAL_IMAGES:
            self._give_up()
        return classes.index_copy(0, rows, exact_classes)

    def _count_errors(self, rough: Tensor, exact: Tensor) -> None:
        classes = rough.argmax(dim=1)
        errors = lead(rough, classes) - lead(exact, classes)
        errors = errors[errors.isfinite()]
        self._squared_errors += float(errors.square().sum())
        self._errors_counted += len(errors)

    def _give_up(self) -> None:
        if self._may_give_up:
            self.precision = "float32"


def _timed(read: Callable[[Tensor], Tensor], images: Tensor) -> tuple[Tensor, float]:
    """The logits and their seconds. Bringing them to the host waits for a GPU's work."""
    images[:1, :1, :1, :1].cpu()  # so that earlier work is not counted
    start = time.perf_counter()
    logits = read(images)
    logits[:1, :1].cpu()
    return logits, time.perf_counter() - start
