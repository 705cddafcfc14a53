"""Moving data to a device and back. A GPU works ahead of the host, and stalls at every copy that the host waits for."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

K = TypeVar("K")


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy of the array on the device, with floats in single precision."""
    return send(_as_tensor(array), device)


def upload_together(arrays: Sequence[np.ndarray], device: torch.device) -> list[Tensor]:
    """What `upload` gives for each of the arrays, in one transfer."""
    tensors = {place: _as_tensor(array) for place, array in enumerate(arrays)}
    if device.type == "cpu":
        return list(tensors.values())
    return list(_unpack(send(_pack(tensors), device), like=tensors).values())


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """The tensor on the device. CUDA does not wait for the copy, so the caller must not change it afterwards."""
    # MPS would read the host's memory later without holding on to it, by when it may have been freed and reused.
    if device.type in ("cpu", "mps") or tensor.device.type != "cpu":
        return tensor.to(device)
    if device.type == "cuda":
        tensor = tensor.pin_memory()  # from other memory, CUDA may wait all the same
    return tensor.to(device, non_blocking=True)


def download(tensors: Mapping[K, Tensor]) -> dict[K, Tensor]:
    """Tensors of one device on the host, in one transfer, which waits for the device. A CPU's are not copied."""
    if all(tensor.device.type == "cpu" for tensor in tensors.values()):
        return dict(tensors)
    return _unpack(_pack(tensors).cpu(), like=tensors)


def _as_tensor(array: np.ndarray) -> Tensor:
    dtype = np.float32 if array.dtype.kind == "f" else array.dtype
    return torch.from_numpy(np.array(array, dtype, order="C"))


def _packing_order(tensors: Mapping[K, Tensor]) -> list[K]:
    """The widest types first, so that each tensor begins at a multiple of the size of its elements."""
    return sorted(tensors, key=lambda name: -tensors[name].element_size())


def _pack(tensors: Mapping[K, Tensor]) -> Tensor:
    """The bytes of all the tensors, as one."""
    parts = []
    for name in _packing_order(tensors):
        values = tensors[name].detach().flatten()
        if values.stride(0) != 1:  # one value alone counts as contiguous whatever its stride, but has no view as bytes
            values = values.new_empty(len(values)).copy_(values)
        parts.append(values.view(torch.uint8))
    return torch.cat(parts)


def _unpack(packed: Tensor, like: Mapping[K, Tensor]) -> dict[K, Tensor]:
    """Views of what `_pack(like)` gave, with the names, types and shapes of `like`."""
    order = _packing_order(like)
    parts = packed.split([like[name].numel() * like[name].element_size() for name in order])
    bytes_of = dict(zip(order, parts, strict=True))
    return {name: bytes_of[name].view(tensor.dtype).view(tensor.shape) for name, tensor in like.items()}
