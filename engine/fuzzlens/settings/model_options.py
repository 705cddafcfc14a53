"""The settings that adapt a model, and its referee, to a checkpoint and to the preprocessing of its training."""

import json
import re
from typing import Annotated, Any, NamedTuple

from pydantic import field_validator

from fuzzlens.settings.base import Flag, RunSettings

OF_MODEL = ("weights", "classes", "size", "normalise", "only_layers")  # the settings that describe a model
MAX_SIDE = 1024


class Normalisation(NamedTuple):
    """The model is given (pixel − mean) / std, with pixels from 0 to 1. Each has one value, or one per channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


NORMALISATIONS = {
    "none": Normalisation((0,), (1,)),
    "imagenet": Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "half": Normalisation((0.5,), (0.5,)),
    "cifar10": Normalisation((0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616)),
    "mnist": Normalisation((0.1307,), (0.3081,)),
    "0-255": Normalisation((0,), (1 / 255,)),
}


def read_normalisation(text: str) -> Normalisation:
    if text.lower() in NORMALISATIONS:
        return NORMALISATIONS[text.lower()]
    try:
        mean, std = (tuple(map(float, part.strip("[]() ").split(","))) for part in text.split("/"))
    except ValueError:
        mean = std = ()
    has_lengths = {len(mean), len(std)} <= {1, 3}
    in_range = all(0 <= value <= 1 for value in mean) and all(0 < value <= 10 for value in std)
    if not (has_lengths and in_range):
        names = ", ".join(NORMALISATIONS)
        raise ValueError(f"give one of {names}, or MEAN/STD for pixels from 0 to 1, as in 0.5,0.5,0.5/0.2,0.2,0.2")
    return Normalisation(mean, std)


def read_size(text: str) -> tuple[int, int]:
    """The height and width in text such as `224` or `96x128`."""
    sides = re.fullmatch(r"(\d{1,9})(?:\s*[xX×,]\s*(\d{1,9}))?", text.strip())
    height, width = (int(sides[1]), int(sides[2] or sides[1])) if sides else (0, 0)
    if not 1 <= min(height, width) <= max(height, width) <= MAX_SIDE:
        raise ValueError(f"give one side (224) or height and width (96x128), of at most {MAX_SIDE}")
    return height, width


class ModelOptions(RunSettings):
    """What is known about a model besides its name."""

    weights: Annotated[str | None, Flag("FILE")] = None
    """A checkpoint to load into the model: safetensors, or a state dict saved by torch.save."""
    classes: Annotated[str | None, Flag("FILE|a,b")] = None
    """The model's class names in the order of its outputs: a text, CSV or JSON file, or cat,dog."""
    size: Annotated[str | None, Flag("N|HxW")] = None
    """The image size that the model was trained on, as 224 or 96x128. By default, the model's own."""
    normalise: Annotated[str | None, Flag("NAME|MEAN/STD", ("--normalise", "--normalize"))] = None
    """What the model's training did to pixels: none, imagenet, half (to ±1), cifar10, mnist, 0-255, or MEAN/STD.
    By default a timm or torchvision model's own, and otherwise none."""
    only_layers: Annotated[tuple[str, ...], Flag("PATTERN", ("--only-layer",))] = ()
    """Read the neurons of these layers alone: names, the start of names (layer4), or patterns (*.conv2)."""
    referee_weights: Annotated[str | None, Flag("FILE")] = None
    """A checkpoint to load into the referee."""

    @field_validator("classes", mode="before")
    @classmethod
    def _accept_list(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return json.dumps(list(map(str, value)), ensure_ascii=False)
        return value

    @field_validator("size", mode="before")
    @classmethod
    def _check_size(cls, value: Any) -> Any:
        if value in (None, ""):
            return None
        if isinstance(value, list | tuple):
            value = "x".join(map(str, value))
        height, width = read_size(str(value))
        return str(height) if height == width else f"{height}x{width}"

    @field_validator("normalise")
    @classmethod
    def _check_normalise(cls, value: str | None) -> str | None:
        if not value:
            return None
        read_normalisation(value)
        return value

    @field_validator("only_layers", mode="before")
    @classmethod
    def _accept_one_layer(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value
