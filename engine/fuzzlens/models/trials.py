"""Trial passes over a few images, which find out what a module cannot be asked: the image shape that it takes, where
its class scores are and of what kind, where each layer has the batch, its memory layouts, and how steady it is."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fuzzlens.data import ImageSet
from fuzzlens.data.decoding import Framing, Shape
from fuzzlens.data.folders import FileStream, reframe
from fuzzlens.data.image_set import Stream
from fuzzlens.errors import ModelError, UnstableModelError, describe
from fuzzlens.messages import Fix, Message
from fuzzlens.models.forward import ForwardPass, Reading
from fuzzlens.models.network import Network
from fuzzlens.models.neurons import NeuronReader
from fuzzlens.models.output_choice import OutputChoice, choose_output, class_scores
from fuzzlens.models.output_kinds import ScoreKind, find_kind
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.models.preprocessing import is_enlarged_whole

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
    """What the trial passes found. `Classifier` describes `classes`, `tie` and `batch_noise`."""

    output: OutputChoice
    scores: ScoreKind
    reads_alone: bool
    classes: int
    tie: float
    batch_noise: float


@torch.no_grad()
def run_trials(
    forward: ForwardPass, reader: NeuronReader, read: ReadImages, sample: np.ndarray | Stream
) -> TrialResult:
    """Set up `forward` and `reader` for their model. Raises if it cannot be tested.

    Args:
        read: reads uint8 images through both, as later batches will be read, so that the layers are found too.
        sample: uint8 `[N, H, W, C]` images, of which the first few are used.
    """
    images = _trial_images(forward, sample)
    with _explained(forward, images):
        choice = choose_output(forward.network, forward.output(to_unit(images)), len(images))
        forward.output_key = choice.key
        scores = find_kind(forward, to_unit(images), _noise_like(images))
        forward.output_kind = scores.kind
        forward.ending = scores.ending
        if not forward.network.follows_first_rules:
            reader.find_batch_axes(lambda count: forward.read(_noise_like(images)[:count], reader))
        forward.reads_alone = not forward.network.follows_old_rules and _depends_on_batch(forward, images)
        together, alone = _read_together_and_alone(forward, read, images)
        if _gains_from_channels_last(forward):
            forward.use_layout(torch.channels_last)
            if _still_gives(forward, images[:2], together[:2]):
                together, alone = _read_together_and_alone(forward, read, images)
            else:
                forward.use_layout(torch.contiguous_format)
    tie, batch_noise = _compare(forward.network.name, together[: len(alone)], alone)
    return TrialResult(choice, scores, forward.reads_alone, together.shape[1], tie, batch_noise)


def _trial_images(forward: ForwardPass, sample: np.ndarray | Stream) -> Tensor:
    """The sample's first images, repeated if it has too few."""
    image_shape = sample.shape[1:]
    is_large = math.prod(forward.network.shape or image_shape) >= _LARGE_IMAGE
    count = _LARGE_IMAGES_TRIED if is_large else _SMALL_IMAGES_TRIED
    return to_device(np.resize(sample[:count], (count, *image_shape)), forward.device)


def _noise_like(images: Tensor) -> Tensor:
    """Pixels of the same shape that differ from image to image, as those of a sample may not."""
    return torch.rand(images.shape, generator=torch.Generator().manual_seed(0)).to(images.device)


@contextmanager
def _explained(forward: ForwardPass, images: Tensor) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        size = "×".join(map(str, forward.network.shape or images.shape[1:]))
        raise ModelError(
            f"{forward.network.name} cannot read {size} images (channels×height×width): {describe(error)}.",
            Fix("give the size that it was trained on", "size"),
        ) from error


def _depends_on_batch(forward: ForwardPass, images: Tensor) -> bool:
    """Whether an image's logits move with the other images in its batch. They do too if the model is random."""
    batch = to_unit(images)
    batch[0] /= 8  # the statistics of a batch hardly differ from an image's own, unless that is unlike the others
    together = forward.logits(batch.clone())[:2]
    alone = torch.cat([forward.logits(image.clone()) for image in batch[:2].split(1)])
    noise = (together - alone).abs().max().item()
    if not noise > _MOST_BATCH_NOISE * max(together.abs().max().item(), 1):
        return False
    if torch.allclose(alone[0], alone[1], atol=1e-5):
        raise ModelError(
            f"{forward.network.name} only tells images apart by comparing them within a batch, so it has no answer for "
            "one image. Check the axis of its softmax, and that its batch normalisation keeps running statistics."
        )
    return True


def _read_together_and_alone(forward: ForwardPass, read: ReadImages, images: Tensor) -> tuple[Tensor, Tensor]:
    """The logits of the images as one batch, and of the first few one at a time."""
    first_few = images[: max(2, len(images) // 4)]
    alone = [forward.logits(to_unit(image)) for image in first_few.split(1)]
    return read(images).logits, torch.cat(alone)


def _gains_from_channels_last(forward: ForwardPass) -> bool:
    """A CPU convolves and pools fastest in the channels-last layout."""
    network = forward.network
    return forward.device.type == "cpu" and network.channels is not None and not network.black_box


def _still_gives(forward: ForwardPass, images: Tensor, expected: Tensor) -> bool:
    """Whether the logits survive a change of layout. A `view` in the model can fail, or mix up its values."""
    try:
        difference = (forward.logits(to_unit(images)) - expected).abs().max().item()
    except Exception:
        return False
    return difference <= _MOST_LAYOUT_NOISE * max(1, expected.abs().max().item())


def _compare(name: str, together: Tensor, alone: Tensor) -> tuple[float, float]:
    """The tie and the batch noise that follow from the logits of the same images, read in a batch and one at a time."""
    if not together.isfinite().all():
        raise ModelError(f"{name} returns NaN or infinity on ordinary images. Check its weights.")
    noise = (together - alone).abs().max().item()
    scale = together.abs().max().item()
    if math.isnan(noise) or noise > _MOST_BATCH_NOISE * max(scale, 1):
        raise UnstableModelError(
            f"{name} answers differently when the same image is read again (logits move by {noise:.2g}), "
            "so its failures could not be reproduced. Turn off dropout and noise in evaluation mode."
        )
    # A tie is well above both the rounding of float32 and the noise that was seen.
    tie = max(_LEAST_TIE, 1e-5 * scale, 10 * noise)
    return tie, noise / max(scale, 1)


_USUAL_SIDES = (28, 32, 64, 224, 96, 128, 48, 256, 299, 384)


def fit_network(network: Network, shape: Shape) -> Network:
    """The network as it is if it takes these images, or else converting them to the first usual shape that it takes."""
    height, width, channels = shape
    if network.shape:
        return _with_channels_that_fit(network, channels)
    if _takes(network, (channels, height, width)):
        return network
    found = next((candidate for candidate in _candidates(network, shape) if _takes(network, candidate)), None)
    if found is None:
        return network  # its first reading will say what went wrong
    _, new_height, new_width = found
    if (new_height, new_width) == (height, width):
        return replace(network, shape=found)
    note = Message(
        f"{network.name} cannot read {height}×{width} images, so they are resized to {new_height}×{new_width}, which "
        "it can.",
        Fix("if it was trained on another size, give that", "size"),
    )
    return replace(network, shape=found, notes=(*network.notes, note))


def _with_channels_that_fit(network: Network, own_channels: int) -> Network:
    """A size says nothing of colours. A model that does not show how many it takes gets the images' own, if it can."""
    assert network.shape is not None
    if network.channels or network.follows_old_rules:
        return network
    _, *size = network.shape
    expects_colour = network.normalisation is not None and len(set(network.normalisation.mean)) > 1
    for channels in dict.fromkeys((3 if expects_colour else own_channels, 3, 1)):
        shape = (channels, size[0], size[1])
        if _takes(network, shape):
            return replace(network, shape=shape)
    return network


def _candidates(network: Network, shape: Shape) -> Iterator[tuple[int, int, int]]:
    """The (C, H, W) shapes to try, likeliest first: the images' own size, then the usual squares."""
    height, width, own_channels = shape
    channel_counts = dict.fromkeys((network.channels or own_channels, 3, 1))  # in order, without repeats
    for channels in channel_counts:
        yield channels, height, width
    for side in _USUAL_SIDES:
        for channels in channel_counts:
            yield channels, side, side


@torch.no_grad()
def _takes(network: Network, shape: tuple[int, int, int]) -> bool:
    """Whether the network gives class scores for two grey images of this (C, H, W) shape."""
    module = network.module.eval().float()
    device = next((weight.device for weight in module.parameters()), None)
    try:
        class_scores(module(torch.full((2, *shape), 0.5, device=device)), 2, network.name)
    except Exception:
        return False
    return True


def frame_for(network: Network, data: ImageSet) -> ImageSet:
    """`data` with its image files scaled and cropped as the network's training images were."""
    if not isinstance(data.images, FileStream):
        return data
    if network.shape is None:
        is_chosen = network.is_chosen("crop") or network.is_chosen("interpolation")
        return reframe(data, network.framing(data.shape)) if is_chosen else data
    channels, height, width = network.shape
    sizes = {(file_height, file_width) for file_height, file_width, _ in data.images.files.shapes}
    if len(sizes) == 1 and is_enlarged_whole(network, *(size := sizes.pop())):
        return reframe(data, Framing((*size, channels)))  # they stay as they are, and the network enlarges them
    return reframe(data, network.framing((height, width, channels)))
