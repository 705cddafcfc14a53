"""A module, with what it expects of its input and what it calls its classes."""

import copy
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from fuzzlens.data.decoding import Framing, Shape
from fuzzlens.errors import ModelError, describe
from fuzzlens.records import Fact
from fuzzlens.settings.model_options import FIRST_RULES, LATEST_RULES, NORMALISATIONS, Normalisation


class BlackBox(nn.Module):
    """A function from images to class scores, in the shape of a module with no parts.

    Attributes:
        kind: what it is, as it reads after "is", such as `an ONNX graph`.
        digest: a hash of its files or of its code.
        channels: the number of channels that it takes, if that is known.
        is_recurrent: whether PyTorch runs an LSTM, a GRU or a plain recurrent layer in it.
    """

    kind: ClassVar[str]
    is_recurrent = False

    def __init__(self, digest: str, channels: int | None = None) -> None:
        super().__init__()
        self.digest = digest
        self.channels = channels


class Origin(IntEnum):
    """Where the value of one of a network's settings came from. A later origin overrides an earlier one."""

    ASSUMED = 0
    ARCHITECTURE = 1  # assumed too: it was published for other weights of the same architecture
    PUBLISHED = 2
    INHERITED = 3  # from the model under test, by a referee or a peer with the same source
    SAVED = 4
    GIVEN = 5


@dataclass(frozen=True)
class Network:
    """A module that FuzzLens may move between devices and freeze, with its preprocessing and its class names.

    Attributes:
        shape: (C, H, W), to which images are converted. None if the module takes them as they come.
        crop, crop_mode, interpolation: how an image is brought to that shape (see `Framing`).
        channel_order: `rgb` or `bgr`. `normalisation` is in that order.
        notes: what had to be guessed about its size, for the user.
        output, output_kind: the settings of those names. None leaves them to be found by trial.
        origins: where each setting came from, by its name, such as `size` or `normalise`.
        facts: the account of how it was built and of its weights.
        metadata: what a safetensors file of its weights must carry, to be loaded as its checkpoint was.
        trained_on: the record of the images that a repair trained its checkpoint on (see `loading.trained_on`).
        saved_names: the module's own name for each tensor that its library saves under another.
        rules: the `loading_rules` by which it is loaded and read, so that a stored run's findings reproduce.
        is_beside: whether it is a referee or a peer, and so is given the images of another model.
        sign_of_tags: what says that its outputs are independent tags, if anything does, as the start of a sentence.
    """

    name: str
    module: nn.Module
    shape: tuple[int, int, int] | None = None
    normalisation: Normalisation | None = None
    classes: tuple[str, ...] = ()
    crop: float = 1.0
    interpolation: str = "bilinear"
    notes: tuple[str, ...] = ()
    crop_mode: str = "center"
    channel_order: str = "rgb"
    output: str | None = None
    output_kind: str | None = None
    origins: Mapping[str, Origin] = field(default_factory=dict)
    facts: tuple[Fact, ...] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    saved_names: Mapping[str, str] = field(default_factory=dict)
    rules: int = LATEST_RULES
    is_beside: bool = False
    sign_of_tags: str = ""
    trained_on: str = ""

    @classmethod
    def copy_of(cls, name: str, module: Any) -> "Network":
        """A network around a copy, so that the caller's module keeps its mode, device, gradients and buffers."""
        plain = plain_module(name, module)
        try:
            copied = copy.deepcopy(plain, _detached_attributes(plain))
        except Exception as error:
            raise ModelError(f"Cannot copy {name} ({describe(error)}). Give it as file.py:callable instead.") from error
        return cls(name, copied, facts=(Fact("Weights", "The weights are those of the module that was given."),))

    @property
    def follows_first_rules(self) -> bool:
        return self.rules == FIRST_RULES

    @property
    def follows_old_rules(self) -> bool:
        return self.rules < LATEST_RULES

    def origin(self, setting: str) -> Origin:
        return self.origins.get(setting, Origin.ASSUMED)

    def is_chosen(self, setting: str) -> bool:
        """Whether the user or the checkpoint set it, so that it applies to every image, whatever its source."""
        return self.origin(setting) >= Origin.INHERITED

    @property
    def border_colour(self) -> list[float]:
        """The red, green and blue of a border, from 0 to 1. As in timm, the normalisation turns it into zero."""
        mean, _ = self.normalisation or NORMALISATIONS["none"]
        colour = np.resize(mean, 3).tolist()
        return colour[::-1] if self.channel_order == "bgr" else colour

    def framing(self, shape: Shape) -> Framing:
        """How image files are brought to this (H, W, C) shape for it."""
        framing = Framing(shape, self.crop, self.interpolation, mode=self.crop_mode)
        if self.crop_mode != "border" and self.crop <= 1:
            return framing  # with no colour of its own, so that it equals another model's
        red, green, blue = (round(255 * value) for value in self.border_colour)
        return replace(framing, fill=(red, green, blue))

    @property
    def black_box(self) -> BlackBox | None:
        """The module, if it only stands for a graph or a function whose inside cannot be seen."""
        return self.module if isinstance(self.module, BlackBox) else None

    @property
    def channels(self) -> int | None:
        """The number of channels that its first convolution takes, if it is an image's: 1 or 3."""
        if self.black_box:
            return self.black_box.channels
        first = next((part for part in self.module.modules() if isinstance(part, nn.Conv2d)), None)
        if first is None or first.in_channels not in (1, 3):
            return None
        return first.in_channels

    @cached_property
    def is_recurrent(self) -> bool:
        if self.black_box:
            return self.black_box.is_recurrent
        return any(isinstance(part, nn.RNNBase) for part in self.module.modules())

    @cached_property
    def digest(self) -> str:
        """A hash of the weights, or of a black box's file."""
        if self.black_box:
            return self.black_box.digest
        values = list(self.module.state_dict().values())
        if not self.follows_old_rules:  # a quantised layer packs its weights in a tuple
            values += [part for value in values if isinstance(value, tuple) for part in value]
        return digest_of_tensors(values)


def digest_of_tensors(values: Iterable[Any]) -> str:
    """A hash of those of the values that are tensors."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, torch.Tensor):
            dense = value.dequantize() if value.is_quantized else value.detach()
            as_bytes = dense.cpu().contiguous().view(-1).view(torch.uint8)
            digest.update(as_bytes.numpy().data)
    return digest.hexdigest()


def _detached_attributes(module: nn.Module) -> dict[int, Any]:
    """Copies, by the original's id, of the computed tensors that `deepcopy` refuses, such as `weight_norm` leaves."""
    attributes = [value for part in module.modules() for value in vars(part).values()]
    return {
        id(value): value.detach().clone()
        for value in attributes
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }


def published(*settings: str) -> dict[str, Origin]:
    """The origins of settings that came with a model's weights."""
    return dict.fromkeys(settings, Origin.PUBLISHED)


def plain_module(name: str, module: Any) -> nn.Module:
    """The module inside any wrappers for compiling it or for spreading it over GPUs."""
    if not isinstance(module, nn.Module):
        raise ModelError(
            f"{name} gave a {type(module).__name__}. It must give a torch.nn.Module, or a function that scores images."
        )
    if isinstance(module, torch.jit.ScriptModule):
        raise ModelError(f"{name} is TorchScript, whose neurons cannot be read. Give the plain torch.nn.Module.")
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return plain_module(name, module.module)
    if "_orig_mod" in module._modules:  # where torch.compile keeps it
        return plain_module(name, module._orig_mod)
    return module
