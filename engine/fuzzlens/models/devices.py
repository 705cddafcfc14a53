"""Choosing the device, and a batch size for it."""

import math
from contextlib import AbstractContextManager, nullcontext

import torch

from fuzzlens.errors import SettingsError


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
    pixels, least, most = (2**19, 8, 512) if device.type == "cpu" else (2**23, 32, 2048)
    return max(least, min(most, 2 ** int(math.log2(pixels / math.prod(shape)))))


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Keeps cuDNN from TF32, whose rounding would make results depend on the batch size."""
    if device.type != "cuda":
        return nullcontext()
    return torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
