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
from fuzzlens.settings.model_and_data import Normalisation


@dataclass(frozen=True)
class Network:
    """A module that is ours to move and freeze.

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
        """The caller's module keeps its mode, device, gradients and buffers."""
        plain = plain_module(name, module)
        try:
            return cls(name, copy.deepcopy(plain))
        except Exception as error:
            raise ModelError(f"Cannot copy {name} ({describe(error)}). Give it as file.py:callable instead.") from error

    @property
    def channels(self) -> int | None:
        """How many its first convolution takes, if that looks like an image's."""
        first = next((part for part in self.module.modules() if isinstance(part, nn.Conv2d)), None)
        return first.in_channels if first and first.in_channels in (1, 3) else None

    @cached_property
    def digest(self) -> str:
        """A hash of the weights."""
        digest = hashlib.sha256()
        for value in self.module.state_dict().values():
            if isinstance(value, torch.Tensor):
                dense = value.dequantize() if value.is_quantized else value.detach()
                digest.update(dense.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()


def plain_module(name: str, module: Any) -> nn.Module:
    """The module inside any wrappers for compiling it or for spreading it over GPUs."""
    if isinstance(module, torch.jit.ScriptModule):
        raise ModelError(f"{name} is TorchScript, whose neurons cannot be read. {WHAT_WORKS}")
    if not isinstance(module, nn.Module):
        raise ModelError(f"{name} gave a {type(module).__name__}. It must give a torch.nn.Module.")
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return plain_module(name, module.module)
    return plain_module(name, module._orig_mod) if "_orig_mod" in module._modules else module
