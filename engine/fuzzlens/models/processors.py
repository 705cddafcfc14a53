"""Following the image processor and the configuration of a `transformers` model. No remote code is run."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fuzzlens.data.decoding import Framing
from fuzzlens.data.labels import with_wordnet_ids
from fuzzlens.errors import ModelError, describe
from fuzzlens.lfs import refuse_pointer
from fuzzlens.messages import Fix
from fuzzlens.models.network import Network, published
from fuzzlens.records import Fact
from fuzzlens.settings.model_options import Normalisation

PROCESSOR_FILE = "preprocessor_config.json"

_PLACEHOLDER_LABEL = re.compile(r"LABEL_\d+")
_UNCROPPED_FROM_SIDE = 384  # ConvNeXt's processor, which ResNet shares, stretches an image to this size or more
_LEVIT_ZOOM = 256 / 224
_MOST_DIFFERENCE = 0.02  # between its processor's pixels and ours, on average, as a share of their range


def require_transformers(source: str) -> None:
    if not find_spec("transformers"):
        raise ModelError(f'{source} needs transformers. Install it with: pip install ".[hf]"')


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide the library's progress bar, and its report on the weights."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def with_processor(network: Network, processor: Any, channels: int, options: Mapping[str, Any]) -> Network:
    """The network with the processor's size, crop, colours and normalisation. `options` are the user's settings."""
    framing = _framing(network, processor)
    height, width, _ = framing.shape
    network = replace(
        network,
        shape=(channels, height, width),
        normalisation=_normalisation(processor),
        crop=framing.crop,
        crop_mode=framing.mode,
        interpolation=framing.interpolation,
        origins=published("size", "crop", "interpolation", "normalise", "channels"),
    )
    if network.follows_old_rules:
        return network
    if (_processed_colour(processor, "red") - _processed_colour(processor, "black")).argmax() == 2:
        network = replace(network, channel_order="bgr")
    if not options.get("crop") and not _prepares_alike(network, processor):
        raise ModelError(
            f"The image processor of {network.name} does something besides scaling, cropping and normalising.",
            Fix("give a function that applies it and calls the model, as file.py:callable"),
            Fix("to do without that step, say how images are cropped", "crop"),
        )
    return network


def with_config(network: Network, config: Mapping[str, Any]) -> Network:
    """The network with the class names in its `config.json`. Raises if that says that it does not classify."""
    labels = {int(number): str(name) for number, name in (config.get("id2label") or {}).items()}
    names = tuple(labels[number] for number in sorted(labels))
    if not all(map(_PLACEHOLDER_LABEL.fullmatch, names)):
        network = replace(network, classes=with_wordnet_ids(names))
    problem = None if network.follows_old_rules else config.get("problem_type")
    if problem == "regression":
        raise ModelError(
            f"{network.name} was trained for regression, so its outputs are no classes. Give a function that turns "
            "them into a score for each class (file.py:callable)."
        )
    if problem == "multi_label_classification":
        return replace(network, sign_of_tags=f"{network.name} was trained for {problem}")
    return network


def with_files_beside(network: Network, options: Mapping[str, Any]) -> Network:
    """An exported graph, with what the files that Hugging Face's exporters leave beside it say about it."""
    path = Path(network.name)
    # The hub keeps exports in a folder below the model's other files.
    folders = [path.parent, path.absolute().parent.parent] if path.absolute().parent.name == "onnx" else [path.parent]
    folder = next((folder for folder in folders if (folder / PROCESSOR_FILE).is_file()), None)
    if folder is None or network.follows_old_rules:
        return network
    try:
        processor = _read_processor(folder)
        has_config = (folder / "config.json").is_file()
        described = with_config(network, json.loads((folder / "config.json").read_bytes()) if has_config else {})
    except Exception as error:
        if options.get("normalise"):
            return network
        raise ModelError(
            f"Cannot follow the {PROCESSOR_FILE} beside {network.name}. {describe(error).removesuffix('.')}.",
            Fix("to do without it, give the model's normalisation", "normalise"),
        ) from None
    prepared = with_processor(described, processor, network.channels or 3, options)
    # What the graph itself fixes or declares comes first.
    own: dict[str, Any] = {"classes": network.classes or prepared.classes}
    for setting, field in (("size", "shape"), ("normalise", "normalisation"), ("channels", "channel_order")):
        if setting in network.origins:
            own[field] = getattr(network, field)
    fact = Fact("Preprocessing", f"Its images are prepared as {folder / PROCESSOR_FILE} says.")
    return replace(prepared, **own, origins={**prepared.origins, **network.origins}, facts=(*network.facts, fact))


def _read_processor(folder: Path) -> Any:
    require_transformers("That file")
    from transformers import AutoImageProcessor

    refuse_pointer(folder / PROCESSOR_FILE, ModelError)
    with quiet_transformers():
        return AutoImageProcessor.from_pretrained(folder, local_files_only=True, trust_remote_code=False)


def _framing(network: Network, processor: Any) -> Framing:
    """How the processor scales and crops an image."""
    if config := getattr(processor, "data_config", None):  # a timm model in transformers' wrapper
        _, height, width = config["input_size"]
        crop = min(1.0, config["crop_pct"])
        return Framing((height, width, 3), crop, config["interpolation"], mode=config["crop_mode"])

    interpolation = Image.Resampling(int(getattr(processor, "resample", None) or 0)).name.lower()
    size = dict(getattr(processor, "size", None) or {})
    side = size.get("shortest_edge")
    if side and getattr(processor, "crop_pct", None):
        if side >= _UNCROPPED_FROM_SIDE:
            return Framing((side, side, 3), 1, interpolation, mode="squash")
        return Framing((side, side, 3), processor.crop_pct, interpolation)

    scaled_height = side or size.get("height")
    scaled_width = side or size.get("width")
    if not scaled_height or not scaled_width:
        raise ModelError(f"The image processor of {network.name} names no size. Load it yourself, in file.py:callable.")
    mode = "center" if side else "squash"
    if not getattr(processor, "do_center_crop", False):
        return Framing((scaled_height, scaled_width, 3), 1, interpolation, mode=mode)
    crop = dict(processor.crop_size)
    family = "" if network.follows_old_rules else type(processor).__name__
    if family.startswith("Perceiver"):  # it crops first, to the share that its size is of its crop's
        return Framing((scaled_height, scaled_width, 3), min(1, scaled_height / crop["height"]), interpolation)
    if family.startswith("Levit") and side:
        scaled_height = int(_LEVIT_ZOOM * side)
    share = crop["height"] / scaled_height  # above 1, the crop is larger than the image, and is padded with black
    share = min(1, share) if network.follows_old_rules else share
    return Framing((crop["height"], crop["width"], 3), share, interpolation, mode=mode)


def _normalisation(processor: Any) -> Normalisation:
    """What the processor does to a pixel, found from what it makes of black and of white."""
    at_black = _processed_colour(processor, "black")
    std = 1 / (_processed_colour(processor, "white") - at_black)
    mean = -at_black * std
    return Normalisation(tuple(mean.round(6).tolist()), tuple(std.round(6).tolist()))


def _processed_colour(processor: Any, colour: str) -> np.ndarray:
    """The model's input for a pixel of this colour, in the middle of an image, where no border can be."""
    processed = _processed(processor, Image.new("RGB", (64, 64), colour))
    return processed[len(processed) // 2, processed.shape[1] // 2]


def _processed(processor: Any, image: Image.Image) -> np.ndarray:
    """The model's input for an image, as `[H, W, C]`."""
    return processor(image, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).double().numpy()


def _prepares_alike(network: Network, processor: Any) -> bool:
    """Whether a smooth, wide, coloured picture comes out of the processor as it does out of our own steps."""
    assert network.normalisation is not None
    coarse = np.random.default_rng(0).integers(256, size=(3, 4, 3), dtype=np.uint8)
    image = Image.fromarray(coarse).resize((640, 480), Image.Resampling.BICUBIC)
    mean, std = network.normalisation
    theirs = _processed(processor, image) * std + mean
    assert network.shape is not None
    _, height, width = network.shape
    ours = network.framing((height, width, 3)).apply(image) / 255
    if network.channel_order == "bgr":
        ours = ours[..., ::-1]
    return theirs.shape == ours.shape and np.abs(theirs - ours).mean() < _MOST_DIFFERENCE
