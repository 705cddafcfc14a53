"""A device that behaves as a GPU does, and computes on the CPU: it cannot be mixed with the host, or read for free.

Its tensors say that they are on `meta`, and hold their values out of sight. Every transfer is counted.
"""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from fuzzlens.models import devices

GPU = torch.device("meta")
aten = torch.ops.aten
# The host must wait for these, to learn a value or the size of the result.
READS = (aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten._unique2, aten.equal, aten.is_nonzero)
INDEXING = (aten.index, aten.index_put, aten.index_put_)


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=GPU
        )
        tensor.values_on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _compute(func, args, kwargs or {})


def _compute(func, args, kwargs):
    given = {id(leaf.values_on_cpu): leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, OnGpu)}
    device = kwargs.get("device")
    is_on_gpu = bool(given) if device is None else device.type == GPU.type
    if func is aten.copy_.default:
        is_on_gpu = isinstance(args[0], OnGpu)
    args, kwargs = tree_map(lambda leaf: leaf.values_on_cpu if isinstance(leaf, OnGpu) else leaf, (args, kwargs))
    if device is not None:
        kwargs["device"] = torch.device("cpu")
    result = func(*args, **kwargs)

    def placed(leaf):
        if not is_on_gpu or not isinstance(leaf, torch.Tensor):
            return leaf
        return given[id(leaf)] if func._schema.is_mutable and id(leaf) in given else OnGpu(leaf)

    return tree_map(placed, result)


class Traffic(TorchDispatchMode):
    """Attributes:
    counts: of `uploads`, of those that are `blocking uploads`, and of `reads`.
    convolved: the shape of each convolution's input.
    """

    def __init__(self):
        super().__init__()
        self.counts = Counter()
        self.convolved = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_gpu = [tensor for tensor in tensors if isinstance(tensor, OnGpu)]
        if func is aten._to_copy.default:
            to_gpu = kwargs.get("device", args[0].device).type == GPU.type
            self._count_copy(bool(on_gpu), to_gpu, kwargs.get("non_blocking"))
        elif func is aten.copy_.default and args[1].ndim:
            self._count_copy(isinstance(args[1], OnGpu), isinstance(args[0], OnGpu), args[2:] == (True,))
        elif on_gpu:
            on_host = [tensor for tensor in tensors if tensor.ndim and not isinstance(tensor, OnGpu)]
            assert not on_host, f"{func} mixes the host's tensors with the GPU's"
            has_mask = func.overloadpacket in INDEXING and any(index.dtype == torch.bool for index in on_gpu[1:2])
            if has_mask or func.overloadpacket in READS:
                self.counts["reads"] += 1
            if func is aten.convolution.default:
                self.convolved.add(tuple(args[0].shape))
        return _compute(func, args, kwargs)

    def _count_copy(self, from_gpu, to_gpu, non_blocking):
        if from_gpu and not to_gpu:
            self.counts["reads"] += 1
        if to_gpu and not from_gpu:
            self.counts["uploads"] += 1
            self.counts["blocking uploads"] += not non_blocking


class _Shortcuts(TorchFunctionMode):
    """Sends through the dispatcher the few functions that would go round it for a tensor on `meta`."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device"):
            return func(*args, **{**kwargs, "device": None}).to(kwargs["device"])
        if func is torch.Tensor.new_tensor:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(args[0].device)
        if func is torch.Tensor.tolist:
            return args[0].cpu().tolist()
        if func is torch.Tensor.__setitem__ and isinstance(args[0], OnGpu) and not torch.is_tensor(args[2]):
            return func(args[0], args[1], args[0].new_full((), args[2]))
        return func(*args, **kwargs)


@contextmanager
def simulated_gpu():
    """Makes the device `auto` the simulated one, and gives its `Traffic`."""
    with (
        mock.patch.multiple(devices, _GPUS=(GPU.type,), _is_available=lambda name: True, _fault_of=lambda name: None),
        Traffic() as traffic,
        _Shortcuts(),
    ):
        yield traffic
