"""What a checkpoint says about its training: the arguments of timm's and torchvision's scripts, and a normalisation."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from fuzzlens.errors import SettingsError
from fuzzlens.models.checkpoint_file import METADATA_KEY, CheckpointFile
from fuzzlens.settings.model_options import ModelOptions, Normalisation, read_normalisation

_TIMM_ARGUMENTS = ("model", "img_size", "input_size", "crop_pct", "interpolation", "mean", "std", "gp", "model_kwargs")
_TORCHVISION_ARGUMENTS = ("model", "val_crop_size", "val_resize_size", "interpolation", "weights", "pretrained")
_MEAN = re.compile(r"(.*[._])?(means?|mu)")
_STD_NAMES = ("std", "stds", "sigma", "sd", "sds")
_NOT_OF_THE_INPUT = re.compile(r"loss|criterion|target|label|latent|running_")


@dataclass(frozen=True)
class TrainingRecord:
    """The arguments of the script that wrote a checkpoint.

    Attributes:
        script: `timm`, `torchvision`, or empty for any other, whose arguments could mean anything.
        arguments: those that bear on how the model is built and fed.
    """

    script: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, checkpoint: CheckpointFile) -> "TrainingRecord":
        arguments = checkpoint.content.get("args")
        if not isinstance(arguments, Mapping):
            return cls()
        if "crop_pct" in arguments and "gp" in arguments:
            return cls("timm", {key: arguments.get(key) for key in _TIMM_ARGUMENTS})
        if "val_crop_size" in arguments and "val_resize_size" in arguments:
            return cls("torchvision", {key: arguments.get(key) for key in _TORCHVISION_ARGUMENTS})
        return cls()

    @property
    def options(self) -> dict[str, str]:
        """The `size`, `crop`, `interpolation` and `normalise` of its validation images, as far as it says."""
        options = {}
        for key, value in self._unchecked_options().items():
            with suppress(SettingsError):  # the account then calls this setting assumed
                if checked := getattr(ModelOptions.build({key: value}), key):
                    options[key] = checked
        return options

    def _unchecked_options(self) -> dict[str, Any]:
        arguments = self.arguments
        if self.script == "torchvision":
            return {
                "size": arguments["val_crop_size"],
                "crop": f"{arguments['val_crop_size']}/{arguments['val_resize_size']}",
                "interpolation": arguments["interpolation"],
                "normalise": "imagenet",
            }
        if self.script == "timm":
            shape = arguments["input_size"]
            return {
                "size": shape[1:] if isinstance(shape, list | tuple) else arguments["img_size"],
                "crop": arguments["crop_pct"],
                "interpolation": arguments["interpolation"],
                "normalise": _spell_normalisation(arguments["mean"], arguments["std"]),
            }
        return {}


@dataclass(frozen=True)
class SavedNormalisation:
    """A mean and a standard deviation that lie in a checkpoint under `keys`. `text` is a value of `normalise`."""

    keys: tuple[str, str]
    text: str

    @classmethod
    def among(cls, values: Mapping[Any, Any]) -> "SavedNormalisation | None":
        """The one pair such as `normalize.mean` and `normalize.std` that could be meant for pixels from 0 to 1."""
        pairs = []
        for key, mean in values.items():
            match = _MEAN.fullmatch(str(key))
            if match is None or _NOT_OF_THE_INPUT.search(key):
                continue
            for name in _STD_NAMES:
                std_key = f"{match[1] or ''}{name}"
                if text := _spell_normalisation(mean, values.get(std_key)):
                    pairs.append(cls((key, std_key), text))
        return pairs[0] if len(pairs) == 1 else None

    @property
    def normalisation(self) -> Normalisation:
        return read_normalisation(self.text)


def _spell_normalisation(mean: Any, std: Any) -> str | None:
    """MEAN/STD for two tensors, lists or numbers. None if they are no normalisation of pixels."""
    try:
        mean_text, std_text = (_spell_numbers(values) for values in (mean, std))
        text = f"{mean_text}/{std_text}"
        read_normalisation(text)
    except (TypeError, ValueError, RuntimeError):
        return None
    return text


def _spell_numbers(values: Any) -> str:
    return ",".join(f"{number:.7g}" for number in torch.as_tensor(values).flatten().tolist())


def as_metadata(record: TrainingRecord, saved: SavedNormalisation | None, classes: tuple[str, ...]) -> dict[str, str]:
    """Metadata with which a safetensors file of retrained weights says all that their first checkpoint said."""
    content: dict[str, Any] = {}
    if record.script:
        content["args"] = record.arguments
    if saved:
        content |= saved.normalisation._asdict()
    if classes:
        content["classes"] = classes
    if not content:
        return {}
    return {METADATA_KEY: json.dumps(content, skipkeys=True, default=lambda value: "unreadable")}
