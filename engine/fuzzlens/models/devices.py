"""Choosing the device, and how much to give it at once and in what precision."""

import math
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from fuzzlens.errors import ModelError, SettingsError

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")


def pick_device(name: str) -> torch.device:
    """The device called `name`, or for `auto` the fastest that there is."""
    if name == "auto":
        name = next(candidate for candidate in ("cuda", "mps", "cpu") if _is_available(candidate))
    if not _is_available(name):
        raise SettingsError(f"The device {name!r} is not available to PyTorch on this machine. Use 'cpu' or 'auto'.")
    return torch.device(name)


def _is_available(name: str) -> bool:
    if name == "cpu":
        return True
    if name == "cuda":
        return torch.cuda.is_available()
    return torch.backends.mps.is_available()


def default_batch_size(shape: tuple[int, ...], device: torch.device) -> int:
    """A power of two that keeps the pixels in one batch of images of this shape near a fixed number."""
    if device.type == "cpu":
        return _batch_size(shape, pixels=2**19, smallest=8, largest=512)
    return _batch_size(shape, pixels=2**23, smallest=32, largest=2048)


def _batch_size(shape: tuple[int, ...], *, pixels: int, smallest: int, largest: int) -> int:
    power_of_two = 2 ** int(math.log2(pixels / math.prod(shape)))
    return max(smallest, min(largest, power_of_two))


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """A context that keeps cuDNN from TF32, whose rounding would make results depend on the batch size."""
    if device.type != "cuda":
        return nullcontext()
    return torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)


def reduced_precision(device: torch.device, precision: str) -> AbstractContextManager[object]:
    """A context in which a model computes in `precision`, the name of a floating-point dtype."""
    if precision == "float32":
        return nullcontext()
    return torch.autocast(device.type, getattr(torch, precision))


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    # Only CUDA has a class for it. MPS and the CPU say so in the message.
    return isinstance(error, RuntimeError) and any(words in str(error) for words in _OUT_OF_MEMORY)


class BatchLimit:
    """How many images the model called `name` can take at once, learnt by running out of memory."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.size = sys.maxsize

    def halve(self, tried: int, error: BaseException) -> None:
        """Lower the limit after a batch of `tried` images failed. Raises `error` again if memory was not the cause."""
        if not is_out_of_memory(error):
            raise error
        if tried <= 1:
            raise ModelError(
                f"{self._name} runs out of memory on a single image. Free some, use a smaller size, or use the CPU."
            ) from None
        self.size = min(self.size, tried // 2)

    def run_in_parts(self, work: Callable[..., tuple[Tensor, ...]], *batch: Tensor) -> tuple[Tensor, ...]:
        """The result of `work(*batch)`, in as many parts as it takes. Every tensor has a row for each image."""
        count = len(batch[0])
        while True:
            try:
                if count <= self.size:
                    return work(*batch)
                return self._run_split(work, batch)
            except (RuntimeError, MemoryError) as error:
                self.halve(min(self.size, count), error)

    def _run_split(self, work: Callable[..., tuple[Tensor, ...]], batch: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        results = []
        for start in range(0, len(batch[0]), self.size):
            part = [tensor[start : start + self.size] for tensor in batch]
            results.append(work(*part))
        return tuple(torch.cat(pieces) for pieces in zip(*results, strict=True))
