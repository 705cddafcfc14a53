"""Finding the image shape that a network takes, where nothing says."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from fuzzlens.data import ImageSet
from fuzzlens.data.decoding import Framing, Shape
from fuzzlens.data.folders import FileStream, reframe
from fuzzlens.models.network import Network
from fuzzlens.models.outputs import class_scores

_USUAL_SIDES = (28, 32, 64, 224, 96, 128, 48, 256, 299, 384)


def fit_network(network: Network, shape: Shape) -> Network:
    """The network as it is if it takes these images, or else converting them to the first usual shape that it takes."""
    height, width, channels = shape
    if network.shape or _takes(network, (channels, height, width)):
        return network
    found = next((each for each in _candidates(network, shape) if _takes(network, each)), None)
    if found is None:
        return network  # its first reading will say what went wrong
    note = (
        f"{network.name} cannot read {height}×{width} images, so they are resized to {found[1]}×{found[2]}, which it "
        "can. If it was trained on another size, give that (--size)."
    )
    return replace(network, shape=found, notes=network.notes + (note,) * (found[1:] != (height, width)))


def _candidates(network: Network, shape: Shape) -> Iterator[tuple[int, int, int]]:
    colours = dict.fromkeys((network.channels or shape[2], 3, 1))
    for size in (shape[:2], *((side, side) for side in _USUAL_SIDES)):
        yield from ((channels, *size) for channels in colours)


@torch.no_grad()
def _takes(network: Network, shape: tuple[int, int, int]) -> bool:
    module = network.module.eval().float()
    device = next((weight.device for weight in module.parameters()), None)
    try:
        class_scores(module(torch.full((2, *shape), 0.5, device=device)), 2, network.name)
    except Exception:
        return False
    return True


def frame_for(network: Network, data: ImageSet) -> ImageSet:
    """Image files as the network is used to them. Small ones of one size stay so, and the network enlarges them."""
    if network.shape is None or not isinstance(data.images, FileStream):
        return data
    channels, *size = network.shape
    (own, *others) = {shape[:2] for shape in data.images.files.shapes}
    if not others and own[0] * size[1] == own[1] * size[0] and 2 * own[0] <= size[0]:
        return reframe(data, Framing((*own, channels)))
    return reframe(data, Framing((size[0], size[1], channels), network.crop, network.interpolation))
