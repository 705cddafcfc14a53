"""Loading weights as people save them. Nothing in a file is ever run."""

import pickle
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from fuzzlens.data.tables import names_from
from fuzzlens.errors import ModelError, describe
from fuzzlens.formats import RESAVE, checkpoint_format
from fuzzlens.models.network import Network
from fuzzlens.text import join_truncated, plural

StateDict = dict[str, Tensor]
_NESTS = ("state_dict", "model_state_dict", "model_state", "model", "net", "network", "weights", "params", "module")
_NAMES = ("class_to_idx", "idx_to_class", "id2label", "class_names", "classes")
_WRAPPERS = ("module", "_orig_mod")


def load_weights(network: Network, path: str) -> tuple[str, ...]:
    """Load strictly, resizing the head to the checkpoint's classes. Returns any class names saved with it."""
    content = _read(path)
    state = _renamed(_innermost(path, content), network.module.state_dict())
    state = _with_plain_head(state, network.module)
    _resize_ends(network.module, state)
    try:
        _require_fit(state, network.module.state_dict())
        network.module.load_state_dict(state, strict=False)
    except (ValueError, RuntimeError) as error:
        raise ModelError(
            f"{path} does not fit {network.name}: {error}. Give the architecture it was saved from."
        ) from None
    for key in _NAMES:
        with suppress(KeyError, TypeError, ValueError):
            if isinstance(content[key], dict | list | tuple):
                return names_from(content[key])
    return ()


def _read(path: str) -> Mapping[str, Any]:
    safetensors = checkpoint_format(path) == "safetensors"
    try:
        content = load_file(path) if safetensors else torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ModelError(f"{path} holds more than tensors, and loading it could run code. {RESAVE}") from None
    except Exception as error:
        raise ModelError(f"Cannot read the weights in {path} ({describe(error)}). {RESAVE}") from None
    if not isinstance(content, Mapping):
        raise ModelError(f"{path} holds a {type(content).__name__}, not named weights. {RESAVE}")
    return content


def _innermost(path: str, content: Mapping[str, Any]) -> StateDict:
    """The weights, under one of the usual keys or else under the only key that has any."""
    nested = {key: value for key, value in content.items() if isinstance(value, Mapping)}
    holding = [key for key, value in nested.items() if any(map(torch.is_tensor, value.values()))]
    if key := next((key for key in _NESTS if key in nested), holding[0] if len(holding) == 1 else None):
        return _innermost(path, nested[key])
    if state := {str(key): value for key, value in content.items() if isinstance(value, Tensor)}:
        return state
    raise ModelError(
        f"Cannot tell where the weights are in {path}, which holds {join_truncated(list(map(str, content)))}. {RESAVE}"
    )


def _bare(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)


def _renamed(state: StateDict, own: Mapping[str, Any]) -> StateDict:
    """Without the prefix that a wrapper gave. What lies outside that prefix, such as a loss's weights, is dropped."""
    wanted, bare = {_bare(key): key for key in own}, {_bare(key): value for key, value in state.items()}
    if len(wanted) < len(own):
        return state
    votes = Counter({"": 0})
    for key in bare:
        starts = [0, *(place + 1 for place, letter in enumerate(key) if letter == ".")]
        votes.update(key[:start] for start in starts if key[start:] in wanted)
    prefix = votes.most_common(1)[0][0]
    inside = {key.removeprefix(prefix): value for key, value in bare.items() if key.startswith(prefix)}
    return {wanted.get(key, key): value for key, value in inside.items()}


def _weighted(module: nn.Module) -> list[tuple[str, nn.Linear | nn.Conv2d]]:
    return [(name, part) for name, part in module.named_modules() if isinstance(part, nn.Linear | nn.Conv2d) and name]


def _with_plain_head(state: StateDict, module: nn.Module) -> StateDict:
    """Fine-tuning often puts dropout before the head, which moves `fc.weight` to `fc.1.weight`."""
    for head, _ in _weighted(module)[-1:]:
        inside = {key.rpartition(".")[0] for key in state if key.startswith(f"{head}.")}
        if len(inside) == 1:
            old = inside.pop()
            return {
                head + key.removeprefix(old) if key.startswith(f"{old}.") else key: each for key, each in state.items()
            }
    return state


def _resize_ends(module: nn.Module, state: StateDict) -> None:
    """A head may have another number of classes, and the first convolution another number of colours."""
    layers = _weighted(module)
    for name, layer in layers:
        saved, own = state.get(f"{name}.weight"), layer.weight
        if saved is None or nn.parameter.is_lazy(own) or saved.shape == own.shape or saved.ndim != own.ndim:
            continue
        is_head = saved.shape[1:] == own.shape[1:] and len(own) == len(layers[-1][1].weight)
        is_stem = layer is layers[0][1] and saved.ndim == 4 and saved.shape[1] in (1, 3)
        if is_head or (is_stem and saved[:, 0].shape == own[:, 0].shape):
            layer.weight = nn.Parameter(own.new_zeros(saved.shape))
            layer.bias = None if layer.bias is None else nn.Parameter(own.new_zeros(len(saved)))
            sizes = ("out_features", "in_features") if isinstance(layer, nn.Linear) else ("out_channels", "in_channels")
            vars(layer).update(zip(sizes, saved.shape, strict=False))


def _require_fit(state: StateDict, own: Mapping[str, Any]) -> None:
    tensors = {key: value for key, value in own.items() if torch.is_tensor(value)}
    missing = [key for key in tensors if key not in state and not key.endswith("num_batches_tracked")]
    extra = [key for key in state if key not in own]
    resized = [
        f"{key} is {tuple(state[key].shape)} and not {tuple(value.shape)}"
        for key, value in tensors.items()
        if key in state and not nn.parameter.is_lazy(value) and state[key].shape != value.shape
    ]
    faults = {"it lacks {}": missing, "it has {} too many": extra, "it has {} of another size": resized}
    if found := [
        f"{text.format(plural(len(keys), 'tensor'))} ({join_truncated(keys, 3)})"
        for text, keys in faults.items()
        if keys
    ]:
        raise ValueError("; ".join(found))
