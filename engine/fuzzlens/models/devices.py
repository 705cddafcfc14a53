"""Choosing the device, and how much to give it at once and in what precision."""

import math
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from fuzzlens.errors import ModelError, SettingsError


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = next(filter(_is_available, ("cuda", "mps", "cpu")))
    if not _is_available(name):
        raise SettingsError(f"The device {name!r} is not available to PyTorch on this machine. Use 'cpu' or 'auto'.")
    return torch.device(name)


def _is_available(name: str) -> bool:
    return name == "cpu" or (torch.cuda.is_available() if name == "cuda" else torch.backends.mps.is_available())


def default_batch_size(shape: tuple[int, ...], device: torch.device) -> int:
    """A power of two that keeps the pixels of one batch near a fixed number."""
    pixels, least, size = (2**19, 8, 512) if device.type == "cpu" else (2**23, 32, 2048)
    return max(least, min(size, 2 ** int(math.log2(pixels / math.prod(shape)))))


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Keeps cuDNN from TF32, whose rounding would make results depend on the batch size."""
    if device.type != "cuda":
        return nullcontext()
    return torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has a class for it. MPS and the CPU have only words."""
    words = ("out of memory", "can't allocate memory", "not enough memory")
    named = isinstance(error, RuntimeError) and any(each in str(error) for each in words)
    return named or isinstance(error, torch.OutOfMemoryError | MemoryError)


class BatchLimit:
    """How many images a model can take at once, learnt by running out of memory."""

    def __init__(self, name: str) -> None:
        self._name, self.size = name, sys.maxsize

    def halve(self, tried: int, error: BaseException) -> None:
        """Raises `error` again if it is about anything but memory."""
        if not is_out_of_memory(error):
            raise error
        if tried <= 1:
            raise ModelError(
                f"{self._name} runs out of memory on a single image. Free some, use a smaller size, or use the CPU."
            ) from None
        self.size = min(self.size, tried // 2)

    def run_in_parts(self, work: Callable[..., tuple[Tensor, ...]], *batch: Tensor) -> tuple[Tensor, ...]:
        """`work(*batch)`, in as many parts as it takes."""
        while True:
            try:
                if len(batch[0]) <= self.size:
                    return work(*batch)
                parts = [work(*part) for part in zip(*(each.split(self.size) for each in batch), strict=True)]
                return tuple(map(torch.cat, zip(*parts, strict=True)))
            except (RuntimeError, MemoryError) as error:
                self.halve(min(self.size, len(batch[0])), error)


def reduced_precision(device: torch.device, precision: str) -> AbstractContextManager[object]:
    return nullcontext() if precision == "float32" else torch.autocast(device.type, getattr(torch, precision))
