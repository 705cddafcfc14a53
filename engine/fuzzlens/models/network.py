"""A module, with what it expects of its input and what it calls its classes."""

import copy
import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import nn

from fuzzlens.errors import ModelError, describe
from fuzzlens.formats import WHAT_WORKS
from fuzzlens.settings.model_options import Normalisation


@dataclass(frozen=True)
class Network:
    """A module that FuzzLens may move between devices and freeze, with its preprocessing and its class names.

    Attributes:
        shape: (C, H, W), to which images are converted. None if the module takes them as they come.
        crop, interpolation: how an image file is brought to that shape (see `Framing`).
        notes: what had to be guessed about it, for the user.
    """

    name: str
    module: nn.Module
    shape: tuple[int, int, int] | None = None
    normalisation: Normalisation | None = None
    classes: tuple[str, ...] = ()
    crop: float = 1.0
    interpolation: str = "bilinear"
    notes: tuple[str, ...] = ()

    @classmethod
    def copy_of(cls, name: str, module: Any) -> "Network":
        """A network around a copy, so that the caller's module keeps its mode, device, gradients and buffers."""
        plain = plain_module(name, module)
        try:
            return cls(name, copy.deepcopy(plain))
        except Exception as error:
            raise ModelError(f"Cannot copy {name} ({describe(error)}). Give it as file.py:callable instead.") from error

    @property
    def channels(self) -> int | None:
        """The number of channels that its first convolution takes, if it is an image's: 1 or 3."""
        first = next((part for part in self.module.modules() if isinstance(part, nn.Conv2d)), None)
        if first is None or first.in_channels not in (1, 3):
            return None
        return first.in_channels

    @cached_property
    def digest(self) -> str:
        """A hash of the weights."""
        digest = hashlib.sha256()
        for value in self.module.state_dict().values():
            if isinstance(value, torch.Tensor):
                dense = value.dequantize() if value.is_quantized else value.detach()
                as_bytes = dense.cpu().contiguous().view(-1).view(torch.uint8)
                digest.update(as_bytes.numpy().data)
        return digest.hexdigest()


def plain_module(name: str, module: Any) -> nn.Module:
    """The module inside any wrappers for compiling it or for spreading it over GPUs."""
    if isinstance(module, torch.jit.ScriptModule):
        raise ModelError(f"{name} is TorchScript, whose neurons cannot be read. {WHAT_WORKS}")
    if not isinstance(module, nn.Module):
        raise ModelError(f"{name} gave a {type(module).__name__}. It must give a torch.nn.Module.")
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return plain_module(name, module.module)
    if "_orig_mod" in module._modules:  # where torch.compile keeps it
        return plain_module(name, module._orig_mod)
    return module
