"""The settings that adapt a model, and its referee, to a checkpoint and to the preprocessing of its training."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import field_validator

from fuzzlens.settings import bundled
from fuzzlens.settings.base import Flag
from fuzzlens.settings.numbers import Number, spell
from fuzzlens.settings.referee import RefereeOptions

# The settings that describe a model, and those that describe its referee.
OF_MODEL = (
    "weights",
    "weights_entry",
    "classes",
    "size",
    "crop",
    "interpolation",
    "normalise",
    "channels",
    "output",
    "output_kind",
    "only_layers",
)
OF_REFEREE = tuple(f"referee_{key}" for key in ("weights", "weights_entry", "size", "normalise", "channels", "output"))
MAX_SIDE = 1024
# The values of `loading_rules`:
FIRST_RULES = 1  # in runs of format 1
SECOND_RULES = 2  # in runs of formats 2 and 3
LATEST_RULES = 3
HUGGING_FACE = "hf:"  # starts the name of a transformers model
WITH_WEIGHTS = "::"  # joins a model and its checkpoint in one name, as in lenet5::tuned.pt

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"]
ChannelOrder = Literal["rgb", "bgr"]
_CROP_MODES = ("center", "squash", "border")
_CROP_SHARE = Number(0.1, 1)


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


class Crop(NamedTuple):
    """How an image is brought to a model's size: timm's `crop_mode`, and the share of each side that is kept."""

    mode: str
    share: float

    @property
    def spelling(self) -> str:
        if self.share == 1:
            return self.mode
        return spell(self.share) if self.mode == "center" else f"{self.mode}:{spell(self.share)}"


def read_crop(text: str) -> Crop:
    """The crop in text such as `0.875`, `224/256`, `squash` or `border:0.95`."""
    text = text.strip().lower().replace("centre", "center")
    if text in _CROP_MODES:
        return Crop(text, 1.0)
    mode, _, share = text.rpartition(":")
    advice = "give the share that a centre crop keeps (0.875 or 224/256), or squash or border, as in squash:0.95"
    if mode and mode not in _CROP_MODES:
        raise ValueError(advice)
    try:
        return Crop(mode or "center", float(_CROP_SHARE.read(share)))
    except ValueError:
        raise ValueError(advice) from None


def split_weights(source: str) -> tuple[str, str | None]:
    """The model and the checkpoint in a name such as `lenet5::tuned.pt`. Other names have no checkpoint."""
    model, _, weights = source.partition(WITH_WEIGHTS)
    return (model, weights) if weights else (source, None)


class ModelOptions(RefereeOptions):
    """What is known about a model besides its name."""

    weights: Annotated[str | None, Flag("FILE")] = None
    """A checkpoint to load into the model: safetensors, or a state dict saved by torch.save."""
    weights_entry: Annotated[str | None, Flag("KEY")] = None
    """Which weights to take from a checkpoint that has several sets, such as state_dict or state_dict_ema.
    By default the moving average (EMA), if there is one."""
    classes: Annotated[str | None, Flag("FILE|a,b")] = None
    """The model's class names in the order of its outputs: a text, CSV or JSON file, or cat,dog."""
    size: Annotated[str | None, Flag("N|HxW")] = None
    """The image size that the model was trained on, as 224 or 96x128. By default, the model's own."""
    crop: Annotated[str | None, Flag("SHARE|squash|border")] = None
    """How an image gets that size: the share that a centre crop keeps (0.875 or 224/256), squash to stretch it as
    Resize((H, W)) does, or border to pad it. By default, the model's own."""
    interpolation: Annotated[Interpolation | None, Flag("NAME")] = None
    """How an image is resampled: nearest, bilinear, bicubic, lanczos, box or hamming. By default, the model's own."""
    normalise: Annotated[str | None, Flag("NAME|MEAN/STD", "--normalize")] = None
    """What the model's training did to pixels: none, imagenet, half (to ±1), cifar10, mnist, 0-255, or MEAN/STD.
    By default a timm or torchvision model's own, and otherwise none."""
    channels: Annotated[ChannelOrder | None, Flag("rgb|bgr")] = None
    """The order of the colours that the model takes: bgr if it was trained on what OpenCV reads. A MEAN/STD is in that
    order too. By default, the model's own, and otherwise rgb."""
    output: Annotated[str | None, Flag("INDEX|KEY")] = None
    """Where the class scores are, if the model returns several things: a position from 0, or a key."""
    output_kind: Annotated[Literal["logits", "probabilities"] | None, Flag("logits|probabilities")] = None
    """What the class scores are. By default it is found by trial."""
    only_layers: Annotated[tuple[str, ...], Flag("PATTERN")] = ()
    """Read the neurons of these layers alone: names, the start of names (layer4), or patterns (*.conv2)."""
    referee_weights: Annotated[str | None, Flag("FILE")] = None
    """A checkpoint to load into the referee."""
    referee_weights_entry: Annotated[str | None, Flag("KEY")] = None
    """Which weights to take from the referee's checkpoint, if it has several sets."""
    referee_size: Annotated[str | None, Flag("N|HxW")] = None
    """The image size that the referee, or a learnt one's backbone, is shown. By default its own, or the model's if they
    share their code."""
    referee_normalise: Annotated[str | None, Flag("NAME|MEAN/STD", "--referee-normalize")] = None
    """What the referee's training did to pixels. By default its own, or the model's if they share their code."""
    referee_channels: Annotated[ChannelOrder | None, Flag("rgb|bgr")] = None
    """The order of the colours that the referee takes. By default its own, or the model's if they share their code."""
    referee_output: Annotated[str | None, Flag("INDEX|KEY")] = None
    """Where the referee's class scores are, if it returns several things."""
    loading_rules: Annotated[int, Number(FIRST_RULES, LATEST_RULES, whole=True)] = LATEST_RULES
    """With less than 3, models and data are read as in an earlier format, faults included, so that a run can go on."""

    @field_validator("weights", "referee_weights")
    @classmethod
    def _refuse_empty_path(cls, value: str | None) -> str | None:
        if value is not None and not value.strip():
            raise ValueError("it is empty, as an unset shell variable would be. Give a checkpoint, or leave it out")
        return value

    @field_validator(
        "weights_entry",
        "referee_weights_entry",
        "interpolation",
        "output",
        "referee_output",
        "output_kind",
        mode="before",
    )
    @classmethod
    def _accept_blank_or_number(cls, value: Any) -> str | None:
        if value is None:
            return None
        return str(value).strip() or None

    @field_validator("channels", "referee_channels", mode="before")
    @classmethod
    def _accept_capitals(cls, value: Any) -> str | None:
        return str(value or "").strip().lower() or None

    @field_validator("crop", mode="before")
    @classmethod
    def _check_crop(cls, value: Any) -> str | None:
        if value in (None, ""):
            return None
        return read_crop(str(value)).spelling

    @field_validator("classes", mode="before")
    @classmethod
    def _accept_list(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return json.dumps(list(map(str, value)), ensure_ascii=False)
        return value

    @field_validator("size", "referee_size", mode="before")
    @classmethod
    def _check_size(cls, value: Any) -> Any:
        if value in (None, ""):
            return None
        if isinstance(value, list | tuple):
            value = "x".join(map(str, value))
        height, width = read_size(str(value))
        return str(height) if height == width else f"{height}x{width}"

    @field_validator("normalise", "referee_normalise")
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


Layers = Literal["weighted", "deepxplore", "fuzzgan"]


def with_loading_rules(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings that may lack `loading_rules`, with those rules by which their models were really loaded."""
    sources = [stored.get("model"), stored.get("referee"), *stored.get("models", ()), *stored.get("peers", ())]
    is_all_bundled = all(source in (*bundled.MODELS, "auto", "none", None) for source in sources)
    has_checkpoint = "weights" in stored or "referee_weights" in stored
    if "loading_rules" in stored or (is_all_bundled and not has_checkpoint):  # the first two read the bundled alike
        return {"loading_rules": SECOND_RULES, **stored}
    kept = {key: value for key, value in stored.items() if key not in ("weights", "referee_weights") or value}
    return {**kept, "loading_rules": FIRST_RULES}
