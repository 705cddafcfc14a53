"""Loading weights as people save them. Nothing in a file is ever run."""

import pickle
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from fuzzlens.data.class_names import names_from
from fuzzlens.errors import ModelError, describe
from fuzzlens.formats import RESAVE, checkpoint_format
from fuzzlens.models.network import Network
from fuzzlens.text import join_truncated, plural

StateDict = dict[str, Tensor]

# The keys under which training scripts keep the weights and the class names, in order of preference.
_WEIGHTS_KEYS = (
    "state_dict",
    "model_state_dict",
    "model_state",
    "model",
    "net",
    "network",
    "weights",
    "params",
    "module",
)
_CLASS_NAME_KEYS = ("class_to_idx", "idx_to_class", "id2label", "class_names", "classes")
_WRAPPER_NAMES = ("module", "_orig_mod")  # what DataParallel and torch.compile add to a tensor's name


def load_weights(network: Network, path: str) -> tuple[str, ...]:
    """Load a checkpoint strictly, resizing the head to its classes. Returns any class names that were saved with it."""
    module = network.module
    checkpoint = _read(path)
    state = _find_weights(path, checkpoint)
    state = _without_prefix(state, module.state_dict())
    state = _with_plain_head(state, module)
    _resize_stem_and_head(module, state)
    try:
        _require_fit(state, module.state_dict())
        module.load_state_dict(state, strict=False)
    except (ValueError, RuntimeError) as error:
        raise ModelError(
            f"{path} does not fit {network.name}: {error}. Give the architecture it was saved from."
        ) from None
    return _saved_class_names(checkpoint)


def _read(path: str) -> Mapping[str, Any]:
    file_format = checkpoint_format(path)
    try:
        if file_format == "safetensors":
            checkpoint = load_file(path)
        else:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ModelError(f"{path} holds more than tensors, and loading it could run code. {RESAVE}") from None
    except Exception as error:
        raise ModelError(f"Cannot read the weights in {path} ({describe(error)}). {RESAVE}") from None
    if not isinstance(checkpoint, Mapping):
        raise ModelError(f"{path} holds a {type(checkpoint).__name__}, not named weights. {RESAVE}")
    return checkpoint


def _saved_class_names(checkpoint: Mapping[str, Any]) -> tuple[str, ...]:
    for key in _CLASS_NAME_KEYS:
        if isinstance(checkpoint.get(key), dict | list | tuple):
            with suppress(TypeError, ValueError):
                return names_from(checkpoint[key])
    return ()


def _find_weights(path: str, checkpoint: Mapping[str, Any]) -> StateDict:
    """The weights: under one of the usual keys, under the only key that has any, or else at the top."""
    entries = {key: value for key, value in checkpoint.items() if isinstance(value, Mapping)}
    for key in _WEIGHTS_KEYS:
        if key in entries:
            return _find_weights(path, entries[key])
    with_tensors = [entry for entry in entries.values() if any(map(torch.is_tensor, entry.values()))]
    if len(with_tensors) == 1:
        return _find_weights(path, with_tensors[0])
    state = {str(key): value for key, value in checkpoint.items() if isinstance(value, Tensor)}
    if not state:
        keys = join_truncated([str(key) for key in checkpoint])
        raise ModelError(f"Cannot tell where the weights are in {path}, which holds {keys}. {RESAVE}")
    return state


def _without_prefix(state: StateDict, own_state: Mapping[str, Any]) -> StateDict:
    """The saved tensors under the module's own names, without the prefix that a wrapper gave them.

    What lies outside that prefix, such as a loss's weights, is dropped.
    """
    own_keys = {_unwrapped(key): key for key in own_state}
    if len(own_keys) < len(own_state):
        return state  # the module needs a part called `module` to tell its tensors apart
    saved = {_unwrapped(key): tensor for key, tensor in state.items()}
    prefix = _likeliest_prefix(saved, own_keys)
    renamed = {}
    for key, tensor in saved.items():
        if key.startswith(prefix):
            short_key = key.removeprefix(prefix)
            renamed[own_keys.get(short_key, short_key)] = tensor
    return renamed


def _unwrapped(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPER_NAMES)


def _likeliest_prefix(saved: StateDict, own_keys: Mapping[str, str]) -> str:
    """The prefix without which the most saved tensors have one of the module's names. In a tie, no prefix."""
    votes = Counter({"": 0})
    for key in saved:
        prefix = ""
        for part in key.split("."):
            if key.removeprefix(prefix) in own_keys:
                votes[prefix] += 1
            prefix += f"{part}."
    return max(votes, key=votes.__getitem__)


def _weighted_layers(module: nn.Module) -> dict[str, nn.Linear | nn.Conv2d]:
    """The linear and convolution modules inside `module`, by name. The first is its stem, and the last its head."""
    return {name: part for name, part in module.named_modules() if name and isinstance(part, nn.Linear | nn.Conv2d)}


def _with_plain_head(state: StateDict, module: nn.Module) -> StateDict:
    """The tensors with `fc.1.weight` called `fc.weight` again: fine-tuning often puts dropout before the head."""
    names = list(_weighted_layers(module))
    if not names:
        return state
    head = names[-1]
    saved_heads = {key.rpartition(".")[0] for key in state if key.startswith(f"{head}.")}
    if len(saved_heads) != 1:
        return state
    saved_head = saved_heads.pop()
    renamed = {}
    for key, tensor in state.items():
        if key.startswith(f"{saved_head}."):
            key = head + key.removeprefix(saved_head)
        renamed[key] = tensor
    return renamed


def _resize_stem_and_head(module: nn.Module, state: StateDict) -> None:
    """Give the first convolution the checkpoint's number of colours, and each head its number of classes."""
    layers = _weighted_layers(module)
    in_order = list(layers.values())
    for name, layer in layers.items():
        saved = state.get(f"{name}.weight")
        own = layer.weight
        if saved is None or nn.parameter.is_lazy(own) or saved.shape == own.shape or saved.ndim != own.ndim:
            continue
        # An auxiliary head is as wide as the last one.
        is_head = len(own) == len(in_order[-1].weight)
        if is_head and saved.shape[1:] == own.shape[1:]:
            _resize(layer, saved.shape)
        if layer is in_order[0] and _differs_only_in_colours(saved, own):
            _resize(layer, saved.shape)


def _differs_only_in_colours(saved: Tensor, own: Tensor) -> bool:
    """A convolution's weights are `[outputs, inputs, height, width]`."""
    return saved.ndim == 4 and saved.shape[1] in (1, 3) and saved[:, 0].shape == own[:, 0].shape


def _resize(layer: nn.Linear | nn.Conv2d, weight_shape: torch.Size) -> None:
    outputs, inputs = weight_shape[:2]
    layer.weight = nn.Parameter(layer.weight.new_zeros(weight_shape))
    if layer.bias is not None:
        layer.bias = nn.Parameter(layer.weight.new_zeros(outputs))
    if isinstance(layer, nn.Linear):
        layer.out_features = outputs
        layer.in_features = inputs
    else:
        layer.out_channels = outputs
        layer.in_channels = inputs


def _require_fit(state: StateDict, own_state: Mapping[str, Any]) -> None:
    """Raise a `ValueError` that names the tensors that are missing, left over or of another size."""
    own_tensors = {key: value for key, value in own_state.items() if torch.is_tensor(value)}
    missing = [key for key in own_tensors if key not in state and not key.endswith("num_batches_tracked")]
    extra = [key for key in state if key not in own_state]
    resized = [
        f"{key} is {tuple(state[key].shape)} and not {tuple(own.shape)}"
        for key, own in own_tensors.items()
        if key in state and not nn.parameter.is_lazy(own) and state[key].shape != own.shape
    ]
    faults = []
    if missing:
        faults.append(f"it lacks {plural(len(missing), 'tensor')} ({join_truncated(missing, 3)})")
    if extra:
        faults.append(f"it has {plural(len(extra), 'tensor')} too many ({join_truncated(extra, 3)})")
    if resized:
        faults.append(f"it has {plural(len(resized), 'tensor')} of another size ({join_truncated(resized, 3)})")
    if faults:
        raise ValueError("; ".join(faults))
