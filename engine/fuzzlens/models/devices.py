"""Choosing the device, and how much to give it at once and in what precision."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.errors import ModelError, SettingsError, describe
from fuzzlens.messages import Fix

_OUT_OF_MEMORY = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "Invalid buffer size",
    "_ALLOC_FAILED",  # from cuBLAS and cuDNN
)
_GPUS = ("cuda", "mps")
_BYTES_FOR_A_VALUE = 1024  # of an image: four times what the feature maps of VGG-16 take
_VALUES_OF_A_PHOTOGRAPH = 2**14
# With more, a ResNet's first feature maps are allocated anew for each batch. At 224×224 it is ten images, which a
# condition's five severities fill evenly.
_VALUES_IN_THE_HEAP = 1_510_000
_MANY_WEIGHTS = 2_000_000  # with fewer, converting costs about what reduced precision saves


def pick_device(name: str) -> torch.device:
    """The device called `name`, or for `auto` the fastest that works."""
    if name == "auto":
        working = (gpu for gpu in _GPUS if _is_available(gpu) and _fault_of(gpu) is None)
        return torch.device(next(working, "cpu"))
    if not _is_available(name):
        raise SettingsError(
            f"The device {name!r} is not available to PyTorch on this machine.", Fix("use 'cpu' or 'auto'", "device")
        )
    if name != "cpu" and (fault := _fault_of(name)):
        raise SettingsError(
            f"The device {name!r} is there, but fails ({fault}).",
            Fix("use the CPU", "device", "cpu"),
            Fix("install a PyTorch that supports it"),
        )
    return torch.device(name)


def fallback_notes() -> list[str]:
    """A sentence for each GPU that `auto` passes over because it does not work."""
    return [
        f"The device {gpu!r} is there, but fails ({fault}), so it is not used. Install a PyTorch that supports it."
        for gpu in _GPUS
        if _is_available(gpu) and (fault := _fault_of(gpu))
    ]


@cache
def _fault_of(name: str) -> str | None:
    """Why a device cannot convolve, warp or resize, or take the gradient of that, if it cannot.

    PyTorch lists a GPU as available even if it has no kernels for it, and older ones lack some of these on MPS.
    """
    try:
        with torch.inference_mode(False), torch.enable_grad():
            pixels = torch.ones(1, 1, 4, 4, device=name, requires_grad=True)
            warped = F.grid_sample(pixels, torch.zeros(1, 8, 8, 2, device=name), align_corners=False)
            resized = F.interpolate(warped, (4, 4), mode="bilinear", antialias=True)
            total = torch.conv2d(resized, torch.ones(1, 1, 3, 3, device=name)).sum()
            torch.autograd.grad(total, pixels)[0].cpu()
    except RuntimeError as error:
        return describe(error)
    return None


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


def answering_batch_size(shape: tuple[int, ...], device: torch.device) -> int:
    """The batch size for work that needs only answers. These do not depend on it, so it may follow the free memory."""
    values = math.prod(shape)
    if device.type == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info(device)
        affordable = min(2**26, max(values, free_bytes // _BYTES_FOR_A_VALUE))
        return _batch_size(shape, pixels=affordable, smallest=8, largest=2048)
    if device.type == "cpu" and values >= _VALUES_OF_A_PHOTOGRAPH:
        return max(default_batch_size(shape, device), _VALUES_IN_THE_HEAP // values)
    return default_batch_size(shape, device)


def _batch_size(shape: tuple[int, ...], *, pixels: int, smallest: int, largest: int) -> int:
    power_of_two = 2 ** int(math.log2(pixels / math.prod(shape)))
    return max(smallest, min(largest, power_of_two))


def padded_size(count: int) -> int:
    """The size of the batch in which a GPU is given `count` images: the next power of two."""
    return 2 ** (count - 1).bit_length() if count else 0


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """A context that keeps CUDA from TF32, whose rounding would make results depend on the batch size.

    cuDNN has an old flag and two new ones. While they are at odds, reading the old one raises, as a model does that
    calls `cudnn.flags`. So all three are set.
    """
    if device.type != "cuda":
        yield
        return
    cudnn: Any = torch.backends.cudnn
    wanted = [
        (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
        (cudnn.conv, "fp32_precision", "ieee"),
        (cudnn.rnn, "fp32_precision", "ieee"),
        (cudnn, "benchmark", False),
        (cudnn, "deterministic", True),
    ]
    with ExitStack() as restore:
        for owner, flag, _ in wanted:
            restore.callback(setattr, owner, flag, getattr(owner, flag))
        # The old flag overwrites the new ones, so it is set first and restored first.
        restore.callback(setattr, cudnn, "allow_tf32", _allows_tf32())
        cudnn.allow_tf32 = False
        for owner, flag, value in wanted:
            setattr(owner, flag, value)
        yield


def _allows_tf32() -> bool:
    try:
        return torch.backends.cudnn.allow_tf32
    except RuntimeError:  # the user has set the new flags, and left this one as it starts
        return True


@contextmanager
def without_cudnn() -> Iterator[None]:
    """A context for a recurrent model whose gradient is wanted. cuDNN gives that only in training mode."""
    was_enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = was_enabled


def quick_precision(device: torch.device) -> str:
    """`bfloat16` if the device computes in it, and otherwise `float32`. Emulated, the first is far slower."""
    if device.type == "cuda":
        has_it = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_it = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bfloat16" if has_it else "float32"


def precision_for(module: nn.Module, device: torch.device, setting: str) -> str:
    """What a setting comes to where the precision shapes the result, and so no timing may decide it."""
    if setting != "auto":
        return setting
    is_large = sum(weight.numel() for weight in module.parameters()) >= _MANY_WEIGHTS
    return quick_precision(device) if is_large else "float32"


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
                f"{self._name} runs out of memory on a single image.",
                Fix("free some"),
                Fix("use a smaller size", "size"),
                Fix("use the CPU", "device", "cpu"),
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
