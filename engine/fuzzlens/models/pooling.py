"""Max pooling of few channels on a CPU, for a pass that needs no gradient.

PyTorch's own takes one value at a time unless the channels fill a vector register, and it notes where each maximum was.
That is over a quarter of LeNet-5's time. The maxima alone are the very same numbers.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_REGISTER_CHANNELS = 16
_LEAST_VALUES = 2**15  # with fewer, the extra calls cost more than they save
_HALVING = (2, (2, 2), [2, 2])


def may_gain(module: nn.Module) -> bool:
    """Whether a model has maps of few channels. For any other, listening to its every call is a waste."""
    parts = list(module.modules())
    is_narrow = any(isinstance(part, nn.Conv2d) and part.out_channels < _REGISTER_CHANNELS for part in parts)
    # Attention leaves its own fast path when anything listens.
    return is_narrow and not any(isinstance(part, nn.MultiheadAttention) for part in parts)


class QuickPooling(TorchFunctionMode):
    """Inside it, `max_pool2d` takes the quicker way where there is one."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.max_pool2d and _halves_few_channels(*args, **kwargs):
            return _halved(args[0])
        return func(*args, **kwargs)


def _halves_few_channels(
    maps: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, **switches: bool
) -> bool:
    is_plain = padding == 0 and dilation == 1 and not any(switches.values())
    is_halving = kernel_size in _HALVING and (stride is None or stride in _HALVING)
    is_narrow = maps.ndim == 4 and maps.shape[1] < _REGISTER_CHANNELS
    return is_plain and is_halving and is_narrow and maps.numel() >= _LEAST_VALUES


def _halved(maps: Tensor) -> Tensor:
    for axis in (2, 3):
        maps = torch.maximum(*maps.unfold(axis, 2, 2).unbind(-1))
    return maps
