"""Conversions between stored images (uint8, N×H×W×C), device images (uint8, N×C×H×W) and floats in [0, 1]."""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models.transfers import upload

LUMA = (0.299, 0.587, 0.114)
"""The shares of red, green and blue in a pixel's brightness (ITU-R BT.601)."""


def to_device(images: np.ndarray, device: torch.device) -> Tensor:
    """Stored images as device images."""
    channels_first = upload(images, device).permute(0, 3, 1, 2)
    # A one-channel permute passes for contiguous yet steers convolutions to channels-last, which breaks a model's
    # `view`. Only a copy gets ordinary strides.
    return channels_first.clone(memory_format=torch.contiguous_format)


def to_host(images: Tensor) -> np.ndarray:
    """Device images as stored images."""
    return np.ascontiguousarray(images.permute(0, 2, 3, 1).cpu().numpy())


def to_unit(images: Tensor) -> Tensor:
    """Device images as floats in [0, 1]."""
    return images.float().div_(255)


def to_bytes(pixels: Tensor) -> Tensor:
    """Floats in [0, 1] as device images, rounded to 8 bits."""
    levels = pixels.mul(255).round_().clamp_(0, 255).short()  # by way of int16, a CPU makes bytes much faster
    return levels.to(torch.uint8, memory_format=torch.contiguous_format)


def grey(pixels: Tensor) -> Tensor:
    """The brightness of grey or RGB pixels, as `[batch, 1, H, W]`."""
    if pixels.shape[1] == 1:
        return pixels
    weights = upload(np.array(LUMA), pixels.device).to(pixels.dtype).view(1, 3, 1, 1)
    return (pixels * weights).sum(1, keepdim=True)
