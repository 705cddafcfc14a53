"""Trying a user's mutator by itself, with no model."""

import numpy as np
import torch

from fuzzlens.data import load_data
from fuzzlens.data.decoding import Framing
from fuzzlens.data.folders import FileStream, reframe
from fuzzlens.errors import SettingsError
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators.functions import function_facts
from fuzzlens.mutators.severity import apply_condition
from fuzzlens.settings.conditions import condition_names, graded_mutator
from fuzzlens.settings.ladders import WHOLE_SEVERITIES

_PHOTOGRAPH = (224, 224, 3)
_GREY = (224, 224, 1)


def require_working(source: str) -> None:
    """Raise unless the condition that `file.py:name` names works on colour images or on grey ones."""
    (name,) = condition_names(source)
    try:
        function_facts([graded_mutator(name)], _PHOTOGRAPH)
    except SettingsError as error:
        try:
            function_facts([graded_mutator(name)], _GREY)
        except SettingsError:
            raise error from None


def at_each_severity(source: str, data_source: str) -> dict[str, np.ndarray]:
    """The data's first image, clean and under the condition, as uint8 `[H, W, C]` pictures by their captions."""
    (name,) = condition_names(source)
    data = load_data(data_source)
    if isinstance(data.images, FileStream) and max(data.shape) > max(_PHOTOGRAPH):
        data = reframe(data, Framing(_PHOTOGRAPH))
    captions = ["Clean", *(f"Severity {severity}" for severity in WHOLE_SEVERITIES[1:])]
    images = to_device(data.images[:1], torch.device("cpu")).repeat(len(captions), 1, 1, 1)
    changed = to_host(apply_condition(name, images, WHOLE_SEVERITIES, keys=0))
    if not graded_mutator(name).has_severity():
        return {"Clean": data.images[:1][0], "Changed": changed[1]}
    return dict(zip(captions, changed, strict=True))
