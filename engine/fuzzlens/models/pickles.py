"""Reading the files of `torch.save` that `weights_only` refuses, still without running anything in them.

Training scripts save their arguments, paths and NumPy numbers beside the weights. A pickle rebuilds such an object by
importing a name and calling it. Here nothing is imported: every name gives a stand-in that only records its arguments.
Tensors and plain values are then made from those records, and all other objects stay stand-ins.
"""

import io
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

_STORAGE_DTYPES = {
    "torch.DoubleStorage": torch.float64,
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ShortStorage": torch.int16,
    "torch.CharStorage": torch.int8,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
    "torch.ComplexFloatStorage": torch.complex64,
}
_TENSORS = ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2")
_PARAMETERS = ("torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state")
_NAMESPACES = ("argparse.Namespace", "types.SimpleNamespace")
_OLD_HEADER_PICKLES = 3  # a magic number, a version, and a description of the machine
_OLD_LENGTH_BYTES = 8


class StandIn:
    """What a pickle gets in place of an object. `name` is the class or function that it asked for."""

    name = "object"
    arguments: tuple[Any, ...]
    entries: dict[Any, Any]  # what was put into it, if it was a kind of dict
    state: Any = None

    def __new__(cls, *arguments: Any, **keywords: Any) -> "StandIn":
        stand_in = super().__new__(cls)
        stand_in.arguments = arguments
        stand_in.entries = {}
        return stand_in

    def __call__(self, *arguments: Any) -> "StandIn":
        return StandIn()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def extend(self, items: Any) -> None:
        """A kind of list is filled through this. Its items are not needed."""


class _Unpickler(pickle.Unpickler):
    """An unpickler that can reach no code. `storage_dtypes` collects the dtype of each storage, by its key."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, encoding="utf-8")
        self.storage_dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> type:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        return type("StandIn", (StandIn,), {"name": f"{module}.{name}"})

    def persistent_load(self, reference: Any) -> str | None:
        if reference[0] != "storage":
            return None  # the old format also refers to the source code of modules
        _, storage_type, key, *_ = reference
        dtype = _STORAGE_DTYPES.get(storage_type.name.replace("cuda.", ""))
        if dtype is None:
            raise pickle.UnpicklingError(f"its tensors are kept in a {storage_type.name}")
        self.storage_dtypes[key] = dtype
        return key


def load_inertly(path: str) -> Any:
    """A file's content, with tensors on the CPU, namespaces as dicts, and a `StandIn` for each other object."""
    with Path(path).open("rb") as file:
        is_old_format = file.peek(1).startswith(pickle.PROTO)
        return _load_old_format(file) if is_old_format else _load_zip(file)


def _load_zip(file: BinaryIO) -> Any:
    with zipfile.ZipFile(file) as archive:
        folder, _, _ = archive.namelist()[0].partition("/")
        unpickler = _Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")))
        content = unpickler.load()
        storages = {
            key: _as_storage(archive.read(f"{folder}/data/{key}"), dtype)
            for key, dtype in unpickler.storage_dtypes.items()
        }
    return _Converter(storages).convert(content)


def _load_old_format(file: BinaryIO) -> Any:
    """Before PyTorch 1.6, a file was a header, the content, the storages' keys, and each one's length and bytes."""
    for _ in range(_OLD_HEADER_PICKLES):
        _Unpickler(file).load()
    unpickler = _Unpickler(file)
    content = unpickler.load()
    storages = {}
    for key in _Unpickler(file).load():
        dtype = unpickler.storage_dtypes[key]
        length = int.from_bytes(file.read(_OLD_LENGTH_BYTES), "little")
        storages[key] = _as_storage(file.read(length * dtype.itemsize), dtype)
    return _Converter(storages).convert(content)


def _as_storage(content: bytes, dtype: torch.dtype) -> Tensor:
    if not content:
        return torch.empty(0, dtype=dtype)
    return torch.frombuffer(bytearray(content), dtype=dtype)


class _Converter:
    """Turns the stand-ins for tensors, namespaces, dicts and NumPy values into what they stand for."""

    def __init__(self, storages: dict[str, Tensor]) -> None:
        self._storages = storages
        self._converted: dict[int, Any] = {}  # by id, since a pickle may hold one object many times, or inside itself

    def convert(self, value: Any) -> Any:
        if isinstance(value, dict):
            return self._once(value, self._from_dict)
        if isinstance(value, list | tuple):
            return self._once(value, lambda items: [self.convert(item) for item in items])
        if isinstance(value, StandIn):
            return self._once(value, self._from_stand_in)
        return value

    def _once(self, value: Any, conversion: Callable[[Any], Any]) -> Any:
        if id(value) not in self._converted:
            self._converted[id(value)] = None  # what it finds where it holds itself
            self._converted[id(value)] = conversion(value)
        return self._converted[id(value)]

    def _from_dict(self, table: dict[Any, Any]) -> dict[Any, Any]:
        return {self._as_key(key): self.convert(value) for key, value in table.items()}

    def _as_key(self, key: Any) -> Any:
        converted = self.convert(key)
        return converted if isinstance(converted, str | int) else key

    def _from_stand_in(self, stand_in: StandIn) -> Any:
        name = stand_in.name
        if name in _TENSORS:
            key, offset, shape, strides, *_ = stand_in.arguments
            return self._storages[key].as_strided(shape, strides, offset)  # which checks the bounds
        if name in _PARAMETERS:
            return self.convert(stand_in.arguments[0])
        if name in _NAMESPACES:
            return self.convert(stand_in.state or {})
        if name.startswith("numpy."):
            return self._from_numpy(stand_in)
        if stand_in.entries:
            return self.convert(stand_in.entries)
        return stand_in

    def _from_numpy(self, stand_in: StandIn) -> Any:
        """A NumPy scalar as a Python value, and a flat array as a list: class names are often saved as these."""
        if stand_in.name.endswith(".scalar"):
            dtype, content = stand_in.arguments
            return _numpy_values(dtype, content)[0]
        if stand_in.name.endswith("._frombuffer"):  # as protocol 5 writes an array
            content, dtype, shape, *_ = stand_in.arguments
            if len(shape) == 1:
                return _numpy_values(dtype, content)
        if stand_in.name.endswith("._reconstruct"):
            _, shape, dtype, _, content = stand_in.state
            if len(shape) == 1:
                return self.convert(content) if isinstance(content, list) else _numpy_values(dtype, content)
        return stand_in


def _numpy_values(dtype: StandIn, content: bytes | StandIn) -> list[Any]:
    if isinstance(content, StandIn):  # protocol 2 writes bytes as a call that encodes a text, or as `bytes()`
        content = "".join(content.arguments[:1]).encode("latin-1")
    byte_order = dtype.state[1]
    try:
        return np.frombuffer(content, f"{byte_order}{dtype.arguments[0]}").tolist()
    except (TypeError, ValueError):  # an empty text, or a record
        return [StandIn()]
