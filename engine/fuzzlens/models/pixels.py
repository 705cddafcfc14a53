"""Conversions between stored images (uint8, N×H×W×C), device images (uint8, N×C×H×W) and floats in [0, 1]."""

import numpy as np
import torch
from torch import Tensor


def to_device(images: np.ndarray, device: torch.device) -> Tensor:
    # A one-channel permute passes for contiguous yet steers convolutions to channels-last, which breaks a model's
    # `view`. Only a copy gets ordinary strides.
    return torch.tensor(images, device=device).permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format)


def to_host(images: Tensor) -> np.ndarray:
    return np.ascontiguousarray(images.permute(0, 2, 3, 1).cpu().numpy())


def to_unit(images: Tensor) -> Tensor:
    return images.float().div_(255)


def to_bytes(pixels: Tensor) -> Tensor:
    return pixels.mul(255).round_().clamp_(0, 255).to(torch.uint8, memory_format=torch.contiguous_format)
