"""Finding the image shape that a network takes, where nothing says."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from fuzzlens.data import ImageSet
from fuzzlens.data.decoding import Framing, Shape
from fuzzlens.data.folders import FileStream, reframe
from fuzzlens.messages import Fix, Message
from fuzzlens.models.network import Network
from fuzzlens.models.output_choice import class_scores

_USUAL_SIDES = (28, 32, 64, 224, 96, 128, 48, 256, 299, 384)


def fit_network(network: Network, shape: Shape) -> Network:
    """The network as it is if it takes these images, or else converting them to the first usual shape that it takes."""
    height, width, channels = shape
    if network.shape or _takes(network, (channels, height, width)):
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
    is_chosen = network.is_chosen("crop") or network.is_chosen("interpolation")
    if network.shape is None:
        return reframe(data, _framing(network, data.shape)) if is_chosen else data
    channels, height, width = network.shape
    sizes = {(file_height, file_width) for file_height, file_width, _ in data.images.files.shapes}
    if len(sizes) == 1 and not is_chosen:
        # Small images of one size, such as CIFAR-10's, stay as they are, and the network enlarges them.
        own_height, own_width = sizes.pop()
        has_same_proportions = own_height * width == own_width * height
        if has_same_proportions and own_height <= height / 2:
            return reframe(data, Framing((own_height, own_width, channels)))
    return reframe(data, _framing(network, (height, width, channels)))


def _framing(network: Network, shape: Shape) -> Framing:
    framing = Framing(shape, network.crop, network.interpolation, mode=network.crop_mode)
    if network.crop_mode != "border":
        return framing
    # As in timm, a border has the colour that the model's normalisation turns into zero.
    mean = network.normalisation.mean if network.normalisation else (0,)
    red, green, blue = (round(255 * value) for value in np.resize(mean, 3).tolist())
    return replace(framing, fill=(red, green, blue))
