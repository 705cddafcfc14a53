"""Trial passes over a few images, which find out what a module cannot be asked: its kind of output, its number of
classes, the memory layouts that it allows, and how steady its answers are."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzlens.data.stream import Stream
from fuzzlens.errors import ModelError, UnstableModelError, describe
from fuzzlens.models.forward import ForwardPass, Reading
from fuzzlens.models.outputs import OutputKind
from fuzzlens.models.pixels import to_device, to_unit

_LARGE_IMAGE = 2**15  # values in one image
_SMALL_IMAGES_TRIED = 16
_LARGE_IMAGES_TRIED = 4
_LEAST_TIE = 1e-3
# How far logits may move, as a share of their size:
_MOST_LAYOUT_NOISE = 1e-4
_MOST_BATCH_NOISE = 0.01

ReadImages = Callable[[Tensor], Reading]


@dataclass(frozen=True)
class TrialResult:
    """What the trial passes measured. `Classifier` describes its fields."""

    classes: int
    tie: float
    batch_noise: float


@torch.no_grad()
def run_trials(forward: ForwardPass, read: ReadImages, sample: np.ndarray | Stream) -> TrialResult:
    """Set the memory layout and the kind of output of `forward`. Raises if the model cannot be tested.

    Args:
        read: reads uint8 images through `forward` as later batches will be read, so that its layers are found too.
        sample: uint8 `[N, H, W, C]` images, of which the first few are used.
    """
    images = _trial_images(forward, sample)
    together, alone = _read_together_and_alone(forward, read, images)
    if _gains_from_channels_last(forward):
        forward.use_layout(torch.channels_last)
        if _still_gives(forward, images[:2], together[:2]):
            together, alone = _read_together_and_alone(forward, read, images)
        else:
            forward.use_layout(torch.contiguous_format)
    return _compare(forward.network.name, together[: len(alone)], alone)


def _trial_images(forward: ForwardPass, sample: np.ndarray | Stream) -> Tensor:
    """The sample's first images, repeated if it has too few."""
    image_shape = sample.shape[1:]
    is_large = math.prod(forward.network.shape or image_shape) >= _LARGE_IMAGE
    count = _LARGE_IMAGES_TRIED if is_large else _SMALL_IMAGES_TRIED
    return to_device(np.resize(sample[:count], (count, *image_shape)), forward.device)


def _read_together_and_alone(forward: ForwardPass, read: ReadImages, images: Tensor) -> tuple[Tensor, Tensor]:
    """The logits of the images as one batch, and of the first few one at a time. It sets the kind of output first."""
    first_few = images[: max(2, len(images) // 4)]
    try:
        forward.output_kind = OutputKind.of(forward.scores(to_unit(images)))
        alone = [forward.logits(to_unit(image)) for image in first_few.split(1)]
        return read(images).logits, torch.cat(alone)
    except ModelError:
        raise
    except Exception as error:
        size = "×".join(map(str, forward.network.shape or images.shape[1:]))
        raise ModelError(
            f"{forward.network.name} cannot read {size} images (channels×height×width): {describe(error)}. "
            "Give the size that it was trained on (--size)."
        ) from error


def _gains_from_channels_last(forward: ForwardPass) -> bool:
    """A CPU convolves and pools fastest in the channels-last layout."""
    return forward.device.type == "cpu" and forward.network.channels is not None


def _still_gives(forward: ForwardPass, images: Tensor, expected: Tensor) -> bool:
    """Whether the logits survive a change of layout. A `view` in the model can fail, or mix up its values."""
    try:
        difference = (forward.logits(to_unit(images)) - expected).abs().max().item()
    except Exception:
        return False
    return difference <= _MOST_LAYOUT_NOISE * max(1, expected.abs().max().item())


def _compare(name: str, together: Tensor, alone: Tensor) -> TrialResult:
    """What follows from the logits of the same images, read in a batch and one at a time."""
    if not together.isfinite().all():
        raise ModelError(f"{name} returns NaN or infinity on ordinary images. Check its weights.")
    noise = (together - alone).abs().max().item()
    scale = together.abs().max().item()
    if math.isnan(noise) or noise > _MOST_BATCH_NOISE * max(scale, 1):
        raise UnstableModelError(
            f"{name} answers differently when the same image is read again (logits move by {noise:.2g}), "
            "so its failures could not be reproduced. Turn off dropout and batch statistics in evaluation mode."
        )
    # A tie is well above both the rounding of float32 and the noise that was seen.
    tie = max(_LEAST_TIE, 1e-5 * scale, 10 * noise)
    return TrialResult(classes=together.shape[1], tie=tie, batch_noise=noise / max(scale, 1))
