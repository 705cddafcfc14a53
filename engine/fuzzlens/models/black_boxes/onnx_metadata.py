"""What an ONNX file's metadata says about its images and its classes: ONNX's own keys, and those of Ultralytics."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fuzzlens.data.class_names import parse_class_names
from fuzzlens.errors import DataError, ModelError
from fuzzlens.models.black_boxes.graphs import GraphInput
from fuzzlens.models.network import Network, Origin
from fuzzlens.settings.model_options import Normalisation, read_size

_KEYS_OF_CLASS_NAMES = ("names", "classes", "class_names", "labels")
# The values of black and of white. ONNX's keys and values may be in any case.
_RANGES = {
    "nominalrange_0_255": (0, 255),
    "nominalrange_16_235": (16, 235),
    "normalized_0_1": (0, 1),
    "normalized_1_1": (-1, 1),
}
_ORDERS = {"rgb8": "rgb", "bgr8": "bgr"}


def class_names(metadata: Mapping[str, str]) -> tuple[str, ...]:
    for key in _KEYS_OF_CLASS_NAMES:
        with suppress(KeyError, DataError):
            names = parse_class_names(metadata[key], key)
            if len(names) > 1:  # one is a count, or the name of a file
                return names
    return ()


def with_declared_shape(takes: GraphInput, metadata: Mapping[str, str]) -> GraphInput:
    """The input with the size and the colours of the model's training, where the graph leaves them free."""
    declared = _in_lower_case(metadata)
    if declared.get("image.bitmappixelformat") == "gray8":
        takes = replace(takes, channels=takes.channels or 1)
    if "imgsz" in declared and not takes.size:
        with suppress(ValueError):  # the account then calls the size assumed
            takes = replace(takes, size=read_size("x".join(re.findall(r"\d+", declared["imgsz"]))))
    return takes


def with_declared_pixels(network: Network, takes: GraphInput, metadata: Mapping[str, str]) -> Network:
    """The network with the order of colours, the range of pixels and the framing that the file declares."""
    declared = _in_lower_case(metadata)
    fields: dict[str, Any] = {}
    origins = dict(network.origins)
    if declared.get("task") == "classify" and "imgsz" in declared:
        # Ultralytics crops the middle of an image, and does not normalise it, which is what a network starts with.
        origins = dict.fromkeys(("crop", "interpolation", "normalise"), Origin.PUBLISHED) | origins
    if order := _ORDERS.get(declared.get("image.bitmappixelformat", "")):
        fields["channel_order"] = order
        origins["channels"] = Origin.SAVED
    if name := declared.get("image.nominalpixelrange"):
        if name not in _RANGES:
            raise ModelError(
                f"{network.name} declares the pixel range {name!r}, which ONNX does not define. Correct its metadata."
            )
        black, white = _RANGES[name]
        scale = 1 if takes.dtype.is_floating_point else 255  # bytes are made from the normalised pixels
        if white > 1 or scale == 1:
            fields["normalisation"] = Normalisation((-black / (white - black),), (scale / (white - black),))
            origins["normalise"] = Origin.SAVED
    return replace(network, **fields, origins=origins)


def _in_lower_case(metadata: Mapping[str, str]) -> dict[str, str]:
    return {key.lower(): value.strip().lower() for key, value in metadata.items()}
