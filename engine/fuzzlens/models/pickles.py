"""Reading a file of `torch.save` with PyTorch's `weights_only` loader, which runs nothing that the file names.

Training scripts save their arguments, paths and NumPy numbers beside the weights, and that loader refuses such objects.
So it is given a stand-in for each class or function that it does not know. A stand-in only records its arguments.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import serialization

_NAMESPACES = ("argparse.Namespace", "types.SimpleNamespace")
_ALLOWLIST_LOCK = threading.Lock()  # PyTorch has one list of allowed classes for the whole process


@dataclass(frozen=True)
class UnreadObject:
    """What is left of a saved object that is no plain data. `name` is its class, or the function that builds it."""

    name: str


def load_pickle(path: str) -> Any:
    """A file's content, with tensors on the CPU, and with namespaces and NumPy values as plain data."""
    with _only_stand_ins_allowed(path), Path(path).open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected pickle protocol")
        content = torch.load(file, map_location="cpu", weights_only=True)
    return _as_plain(content, {})


@contextmanager
def _only_stand_ins_allowed(path: str) -> Iterator[None]:
    """Classes that other code has allowed are set aside meanwhile, or their own code would run on the file's data."""
    with _ALLOWLIST_LOCK:
        allowed_before = serialization.get_safe_globals()
        serialization.clear_safe_globals()
        try:
            stand_ins: list[Any] = [(type(name, (_StandIn,), {}), name) for name in _unknown_names(path)]
            with serialization.safe_globals([_StandIn, *stand_ins]):
                yield
        finally:
            serialization.add_safe_globals(allowed_before)


def _unknown_names(path: str) -> list[str]:
    try:
        return serialization.get_unsafe_globals_in_checkpoint(path)
    except ValueError:  # it cannot list those of a file from before PyTorch 1.6
        return []


class _EqualToDict(type):
    """A stand-in may be for a kind of dict, and the loader puts entries only where the type equals `dict`."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is dict

    __hash__ = type.__hash__


class _StandIn(list[Any], metaclass=_EqualToDict):
    """Records how an object would be built. A subclass has the name of the class or function that it stands in for.

    It is a list because the loader appends to nothing else, and the object may be a kind of list.
    """

    arguments: tuple[Any, ...]
    entries: dict[Any, Any]
    state: Any = None

    # The object may be a key of a dict, as a path can be.
    __eq__ = object.__eq__
    __hash__ = object.__hash__  # type: ignore[assignment]

    def __new__(cls, *arguments: Any) -> Any:
        if cls.__name__ == "builtins.getattr":  # it fetches a nested class or a method, which may be called next
            return _StandIn
        if cls.__name__ == "collections.deque":  # PyTorch 2.11 appends to nothing but a plain list
            return []
        stand_in = super().__new__(cls)
        stand_in.arguments = arguments
        stand_in.entries = {}
        return stand_in

    def __init__(self, *arguments: Any) -> None:
        """The arguments are not the list's items."""

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value


def _as_plain(value: Any, done: dict[int, Any]) -> Any:
    """The value without stand-ins. `done` has the results by id, since a file may hold an object many times."""
    if value is _StandIn:
        return UnreadObject("builtins.getattr")
    if not isinstance(value, dict | list | tuple):
        return value
    if id(value) not in done:
        done[id(value)] = None  # what an object finds where it holds itself
        if isinstance(value, _StandIn):
            done[id(value)] = _from_stand_in(value, done)
        elif isinstance(value, dict):
            done[id(value)] = {_as_key(key, done): _as_plain(item, done) for key, item in value.items()}
        else:
            done[id(value)] = [_as_plain(item, done) for item in value]
    return done[id(value)]


def _as_key(key: Any, done: dict[int, Any]) -> Any:
    plain = _as_plain(key, done)
    return key if isinstance(plain, dict | list) else plain


def _from_stand_in(stand_in: _StandIn, done: dict[int, Any]) -> Any:
    """A namespace or a kind of dict as a dict. Class names are often NumPy's, so its flat arrays become lists."""
    name = type(stand_in).__name__
    if name in _NAMESPACES:
        return _as_plain(stand_in.state, done) or {}
    if stand_in.entries:
        return _as_plain(stand_in.entries, done)
    if name.startswith("numpy.") and name.endswith(".scalar"):
        dtype, content = stand_in.arguments
        return _numpy_values(dtype, content)[0]
    if name.startswith("numpy.") and name.endswith("._reconstruct"):
        _, shape, dtype, _, content = stand_in.state
        if len(shape) == 1:
            holds_objects = type(content) is list
            return _as_plain(content, done) if holds_objects else _numpy_values(dtype, content)
    return UnreadObject(name)


def _numpy_values(dtype: _StandIn, content: bytes | _StandIn) -> list[Any]:
    if isinstance(content, _StandIn):  # empty bytes are saved as a call of `bytes`
        content = b""
    byte_order = dtype.state[1]
    try:
        return np.frombuffer(content, f"{byte_order}{dtype.arguments[0]}").tolist()
    except (TypeError, ValueError):  # an empty text, or a record
        return [UnreadObject("numpy.generic")]
