"""Building a network from its bundled name, from `file.py:callable`, or from a module in memory."""

import copy
import hashlib
import importlib.util
import os
import pickle
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from fuzzlens.errors import ModelError, describe
from fuzzlens.models import architectures
from fuzzlens.paths import ASSETS
from fuzzlens.settings import bundled
from fuzzlens.settings.base import unknown


@dataclass(frozen=True)
class Network:
    """A module that is ours to move and freeze. Images are converted to `shape` (C, H, W) if it has one."""

    name: str
    module: nn.Module
    shape: tuple[int, int, int] | None = None

    @classmethod
    def copy_of(cls, name: str, module: Any) -> "Network":
        """The caller's module keeps its mode, device, gradients and buffers."""
        _check_module(name, module)
        try:
            return cls(name, copy.deepcopy(module))
        except Exception as error:
            raise ModelError(f"Cannot copy {name} ({describe(error)}). Give it as file.py:callable instead.") from error

    @cached_property
    def digest(self) -> str:
        """A hash of the weights."""
        digest = hashlib.sha256()
        for value in self.module.state_dict().values():
            if isinstance(value, torch.Tensor):
                digest.update(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()


def load_network(source: str) -> Network:
    # Whatever a builder leaves randomly initialised must come out the same on resume.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return _load_bundled(source) if source in bundled.MODELS else Network(source, _call_builder(source))


def _load_bundled(name: str) -> Network:
    module = getattr(architectures, name.replace("-", "_"))()
    module.load_state_dict(load_file(ASSETS / "models" / f"{name}.safetensors"))
    return Network(name, module, bundled.MODELS[name].shape)


def _call_builder(source: str) -> nn.Module:
    file, _, name = source.rpartition(":")
    if source.endswith(".py"):
        raise ModelError(f"{source} needs the name of what builds the model, as in {source}:build_model.")
    if not file.endswith(".py"):
        raise ModelError(f"{unknown('model', source, bundled.MODELS)} Or give file.py:callable.")
    if not os.path.isfile(file):  # noqa: PTH113 (pathlib's raises for an over-long name)
        raise ModelError(f"The model file {file} does not exist. Check the path.")
    try:
        names = vars(_import_file(Path(file).absolute()))
        builder = names.get(name)
        module = builder() if callable(builder) and not isinstance(builder, nn.Module) else builder
    except (Exception, SystemExit) as error:
        raise ModelError(f"{source} raised {describe(error)}. It must build the model with no arguments.") from error
    if name not in names:
        own = [key for key, item in names.items() if getattr(item, "__module__", None) == names["__name__"]]
        raise ModelError(f"{file} defines no {name!r}. Name one of its builders: {', '.join(own) or 'it has none'}.")
    return _check_module(source, module)


def _import_file(path: Path) -> Any:
    name = "_fuzzlens_model_" + hashlib.sha256(bytes(path)).hexdigest()[:12]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that its neighbours import but shadow nothing
    # Compiled afresh: cached bytecode can miss an edit made within the same second.
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def _check_module(name: str, module: Any) -> nn.Module:
    if isinstance(module, torch.jit.ScriptModule):
        raise ModelError(f"{name} is TorchScript, whose neurons cannot be read. Give the plain torch.nn.Module.")
    if not isinstance(module, nn.Module):
        raise ModelError(f"{name} gave a {type(module).__name__}. It must give a torch.nn.Module.")
    return module


def load_weights(network: Network, path: str) -> None:
    state = _read_state(path)
    for key in ("state_dict", "model_state_dict", "model", "net"):
        if isinstance(state.get(key), Mapping):
            state = state[key]
    if not any(key.startswith("module.") for key in network.module.state_dict()):
        state = {str(key).removeprefix("module."): value for key, value in state.items()}
    try:
        network.module.load_state_dict(state)
    except RuntimeError as error:
        raise ModelError(f"{path} does not fit {network.name} ({describe(error)}). Give its own weights.") from None


def _read_state(path: str) -> Mapping[str, Any]:
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib's raises for an over-long name)
        raise ModelError(f"The weights file {path} does not exist. Check the path.")
    remedy = "Save it again with torch.save(model.state_dict(), path)."
    try:
        safe = path.lower().endswith(".safetensors")
        state = load_file(path) if safe else torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ModelError(f"{path} holds more than tensors, and loading it could run code. {remedy}") from None
    except Exception as error:
        raise ModelError(f"Cannot read the weights in {path} ({describe(error)}). {remedy}") from None
    if not isinstance(state, Mapping):
        raise ModelError(f"{path} holds a {type(state).__name__}, not named weights. {remedy}")
    return state
