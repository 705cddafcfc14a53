"""Image classifiers of the `transformers` library, with their own preprocessing and labels. No remote code is run."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from fuzzlens.data.decoding import Framing
from fuzzlens.data.labels import imagenet_names
from fuzzlens.errors import ModelError, describe
from fuzzlens.messages import Fix, Message
from fuzzlens.models.network import Network, published
from fuzzlens.records import Fact
from fuzzlens.settings.model_options import HUGGING_FACE, Normalisation
from fuzzlens.text import join_truncated

_PLACEHOLDER_LABEL = re.compile(r"LABEL_\d+")
_UNCROPPED_FROM_SIDE = 384  # ConvNeXt's processor, which ResNet shares, stretches an image to this size or more
_MOST_DIFFERENCE = 0.02  # between its processor's pixels and ours, on average, as a share of their range


def from_hugging_face(source: str) -> Network:
    """The network called `hf:NAME`, `hf:NAME@REVISION` or `hf:FOLDER`, or the one in the folder `source`."""
    require_transformers(source)
    name = source.removeprefix(HUGGING_FACE)
    revision = None
    if not os.path.isdir(name):  # noqa: PTH112 (pathlib's raises for an over-long name)
        name, _, revision = name.partition("@")
    module, processor, untrained = _load(source, name, revision or None)
    framing = _framing(source, processor)
    height, width, _ = framing.shape
    network = Network(
        source,
        module,
        shape=(getattr(module.config, "num_channels", 3), height, width),
        normalisation=_normalisation(processor),
        classes=_class_names(module.config.id2label),
        crop=framing.crop,
        crop_mode=framing.mode,
        interpolation=framing.interpolation,
        origins=published("size", "crop", "interpolation", "normalise"),
    )
    facts = [_provenance(name, revision), *_doubts(network, framing, processor, untrained)]
    return replace(network, facts=tuple(facts))


def require_transformers(source: str) -> None:
    if not find_spec("transformers"):
        raise ModelError(f'{source} needs transformers. Install it with: pip install ".[hf]"')


def _load(source: str, name: str, revision: str | None) -> tuple[Any, Any, list[str]]:
    """The model, its image processor, and the names of the weights that its files lack."""
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    def load(**options: Any) -> tuple[Any, Any, list[str]]:
        options |= {"revision": revision, "trust_remote_code": False}
        module, report = AutoModelForImageClassification.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **options
        )
        return module, AutoImageProcessor.from_pretrained(name, **options), sorted(report["missing_keys"])

    with quiet_transformers():
        # The copy on the disk comes first, so that a stored run keeps its model when the hub's moves on.
        with suppress(Exception):
            return load(local_files_only=True)
        try:
            return load()
        except Exception as error:
            if "trust_remote_code" in str(error):
                advice = "It needs code from its repository, which is never run. Load it yourself, in file.py:callable."
            elif os.path.isdir(name):  # noqa: PTH112
                advice = "Save both an image classifier and its image processor there, with save_pretrained."
            else:
                advice = "Check the connection, and that the name is that of an open image classifier."
            raise ModelError(f"Cannot load {source} ({describe(error)}). {advice}") from None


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


def _framing(source: str, processor: Any) -> Framing:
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
        raise ModelError(f"The image processor of {source} names no size. Load it yourself, in file.py:callable.")
    mode = "center" if side else "squash"
    if not getattr(processor, "do_center_crop", False):
        return Framing((scaled_height, scaled_width, 3), 1, interpolation, mode=mode)
    crop = dict(processor.crop_size)
    return Framing((crop["height"], crop["width"], 3), min(1, crop["height"] / scaled_height), interpolation, mode=mode)


def _normalisation(processor: Any) -> Normalisation:
    """What the processor does to a pixel, found from what it makes of black and of white."""
    black, white = (_processed(processor, Image.new("RGB", (64, 64), colour)) for colour in ("black", "white"))
    at_black = black.mean((0, 1))
    std = 1 / (white.mean((0, 1)) - at_black)
    mean = -at_black * std
    return Normalisation(tuple(mean.round(6).tolist()), tuple(std.round(6).tolist()))


def _processed(processor: Any, image: Image.Image) -> np.ndarray:
    """The model's input for an image, as `[H, W, C]`."""
    return processor(image, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).double().numpy()


def _class_names(labels: dict[int, str]) -> tuple[str, ...]:
    names = tuple(labels[number] for number in sorted(labels))
    if all(map(_PLACEHOLDER_LABEL.fullmatch, names)):
        return ()
    # ImageNet's names are given their WordNet ids too, which is what its folders are called.
    imagenet = imagenet_names() if len(names) == 1000 else ()
    agreeing = sum(name.partition(",")[0].strip() in known for name, known in zip(names, imagenet, strict=False))
    return imagenet if agreeing > 0.99 * len(names) else names


def _provenance(name: str, revision: str | None) -> Fact:
    from huggingface_hub import try_to_load_from_cache

    if os.path.isdir(name):  # noqa: PTH112
        return Fact("Weights", f"The weights are those in the folder {name}.")
    # The cache keeps each commit's files in a folder that is named after it.
    commit = Path(str(try_to_load_from_cache(name, "config.json", revision=revision or None))).parent.name
    return Fact("Weights", f"The weights are those of {name} on Hugging Face, at revision {commit}.")


def _doubts(network: Network, framing: Framing, processor: Any, untrained: list[str]) -> list[Fact]:
    doubts = []
    if untrained:
        text: str = Message(
            f"{network.name} has no weights for {join_truncated(untrained, 3)}, so those are random.",
            Fix("give a model that was tuned for classification"),
            Fix("its checkpoint", "weights"),
        )
        doubts.append(Fact("Weights", text, doubtful=True))
    if not _prepares_alike(network, framing, processor):
        text = (
            f"The image processor of {network.name} does something besides scaling, cropping and normalising, which is "
            "not done here. If the clean accuracy is low, give a function that applies it (file.py:callable)."
        )
        doubts.append(Fact("Preprocessing", text, doubtful=True))
    return doubts


def _prepares_alike(network: Network, framing: Framing, processor: Any) -> bool:
    """Whether a smooth, wide, coloured picture comes out of the processor as it does out of our own steps."""
    assert network.normalisation is not None
    coarse = np.random.default_rng(0).integers(256, size=(3, 4, 3), dtype=np.uint8)
    image = Image.fromarray(coarse).resize((640, 480), Image.Resampling.BICUBIC)
    mean, std = network.normalisation
    theirs = _processed(processor, image) * std + mean
    ours = framing.apply(image) / 255
    return theirs.shape == ours.shape and np.abs(theirs - ours).mean() < _MOST_DIFFERENCE
