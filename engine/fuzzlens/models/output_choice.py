"""Finding the class scores among the things that a model returns."""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fuzzlens.errors import ModelError
from fuzzlens.messages import Fix
from fuzzlens.models.network import Network
from fuzzlens.text import join_truncated, plural

_SCORE_KEYS = ("logits", "logit", "out", "output", "scores", "probs")  # in order of preference


@dataclass(frozen=True)
class OutputChoice:
    """Which part of a model's output is taken for its class scores.

    Attributes:
        key: its position or name, as the setting `output` spells it. It is empty for an output that is one tensor.
        widths: how many values an image gets from each part that could be the scores, by key.
        is_guess: whether nothing but their shapes spoke for this part.
    """

    key: str
    widths: dict[str, int]
    is_guess: bool = False


def as_tensor(part: Any) -> Any:
    """Floats in an array, a data frame or nested lists as a tensor. Anything else stays as it is."""
    if not isinstance(part, Tensor) and (_is_list_of_rows(part) or hasattr(part, "__array__")):
        with suppress(ValueError):  # rows of several lengths
            array = np.asarray(part)
            if array.dtype.kind == "f":
                return torch.from_numpy(array.astype(np.float32))
    return part


def _is_list_of_rows(part: Any) -> bool:
    """Whether it is a list with the scores of each image, and no list of several outputs."""
    if not isinstance(part, list) or not part:
        return False
    row = part[0]
    if isinstance(row, np.ndarray):
        return row.ndim <= 1
    return isinstance(row[0] if isinstance(row, list) and row else row, Real)


def as_scores(part: Any, batch: int) -> Tensor | None:
    """One part of an output as `[batch, outputs]` floats, or None if it cannot be class scores."""
    part = as_tensor(part)
    if not isinstance(part, Tensor) or not part.is_floating_point():
        return None
    if part.ndim < 2:
        # The model squeezed away the batch axis or the class axis.
        fits = batch == 1 or part.numel() == batch
        return part.reshape(batch, -1).float() if fits else None
    # An all-convolutional head leaves a 1×1 map.
    fits = len(part) == batch and part.shape[:2].numel() == part.numel()
    return part.flatten(1).float() if fits else None


def parts_of(output: Any) -> dict[str, Any]:
    """What is inside a tuple, a dict or an object, by position or name. Nested parts are called as in `1.logits`."""
    named = _named_children(output)
    if not named:
        return {"": output}
    parts = {}
    for key, child in named.items():
        for inner_key, part in parts_of(child).items():
            parts[f"{key}.{inner_key}" if inner_key else key] = part
    return parts


def _named_children(output: Any) -> dict[str, Any]:
    if isinstance(output, Tensor) or _is_list_of_rows(output):
        return {}
    if isinstance(output, Mapping):
        return {str(key): value for key, value in output.items()}
    if isinstance(output, tuple | list):
        keys = getattr(output, "_fields", None) or map(str, range(len(output)))
        return dict(zip(keys, output, strict=True))
    if dataclasses.is_dataclass(output):
        return {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    return {key: getattr(output, key) for key in _SCORE_KEYS if hasattr(output, key)}


def possible_scores(output: Any, batch: int, name: str) -> dict[str, Tensor]:
    """The parts of what the model `name` returned that could be its class scores. Raises if there are none."""
    parts = parts_of(output)
    found = {key: scores for key, part in parts.items() if (scores := as_scores(part, batch)) is not None}
    if not found:
        first = next(iter(parts.values()))
        returned = f"shape {tuple(first.shape)}" if isinstance(first, Tensor) else f"a {type(first).__name__}"
        raise ModelError(f"{name} returns {returned} for {batch} images. It must return class scores.")
    return found


def class_scores(output: Any, batch: int, name: str, key: str | None = None) -> Tensor:
    """The `[batch, outputs]` scores under `key`. With no key, the part that is named as scores, or else the first."""
    found = possible_scores(output, batch, name)
    return found[key or _named_as_scores(list(found)) or next(iter(found))]


def choose_output(network: Network, output: Any, batch: int) -> OutputChoice:
    """The part of a trial's output that the user named, or else the likeliest."""
    widths = {key: scores.shape[1] for key, scores in possible_scores(output, batch, network.name).items()}
    keys = list(widths)
    if network.output is not None:
        return OutputChoice(_given_key(network, output, widths), widths)
    if named := _named_as_scores(keys):
        return OutputChoice(named, widths)
    if network.follows_first_rules or len(set(widths.values())) == 1:
        return OutputChoice(keys[0], widths)
    with_a_name_for_each = [key for key in keys if max(2, widths[key]) == len(network.classes)]
    if with_a_name_for_each:
        return OutputChoice(with_a_name_for_each[0], widths)
    # Features are what a later layer reads, and class scores are read by none.
    read_by_a_layer = _input_widths(network.module)
    final = [key for key in keys if widths[key] not in read_by_a_layer]
    return OutputChoice((final or keys)[0], widths, is_guess=True)


def describe_parts(widths: Mapping[str, int]) -> str:
    return join_truncated([f"{key} ({plural(width, 'value')})" for key, width in widths.items()], 8)


def _given_key(network: Network, output: Any, widths: dict[str, int]) -> str:
    key = str(network.output)
    names = list(_named_children(output))
    if key not in widths and key.isdecimal() and int(key) < len(names):
        key = names[int(key)]
    if key in widths:
        return key
    if "" in widths:
        raise ModelError(
            f"{network.name} returns one tensor, so there is no output to choose.", Fix("leave it out", "output")
        )
    raise ModelError(
        f"{network.name} has no class scores under {network.output!r}. They could be under {describe_parts(widths)}.",
        Fix("name one", "output", next(iter(widths))),
    )


def _named_as_scores(keys: list[str]) -> str | None:
    for name in _SCORE_KEYS:
        for key in keys:
            if key.rpartition(".")[2] == name:
                return key
    return None


def _input_widths(module: nn.Module) -> set[int]:
    widths = {part.in_features for part in module.modules() if isinstance(part, nn.Linear)}
    return widths | {
        part.in_channels for part in module.modules() if isinstance(part, nn.Conv2d) and part.in_channels > 3
    }


def map_parts(output: Any, change: Callable[[Any], Any]) -> Any:
    """A model's output with `change` applied to it or, if it is a dict or a tuple, to each thing inside it."""
    if isinstance(output, Mapping):
        return {key: map_parts(part, change) for key, part in output.items()}
    if isinstance(output, tuple) and hasattr(output, "_asdict"):
        return map_parts(output._asdict(), change)
    if isinstance(output, tuple | list) and not _is_list_of_rows(output):
        return tuple(map_parts(part, change) for part in output)
    return change(output)
