"""A checkpoint as it lies in its file: its groups of tensors, and what it says about the model's training."""

import json
import pickle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from fuzzlens.data.class_names import names_from
from fuzzlens.errors import ModelError, describe
from fuzzlens.formats import RESAVE, checkpoint_format, require_intact
from fuzzlens.models.pickles import UnreadObject, load_pickle
from fuzzlens.text import join_truncated

StateDict = dict[str, Tensor]
METADATA_KEY = "fuzzlens"  # in a safetensors file, the JSON of what another checkpoint would hold beside its weights

_CLASS_NAME_KEYS = ("class_to_idx", "idx_to_class", "id2label", "class_names", "classes")  # in order of preference
_DEEPEST_ENTRY = 5


@dataclass(frozen=True)
class CheckpointFile:
    """The content of a weights file. Nothing in the file has been run."""

    path: str
    content: Mapping[Any, Any]

    @classmethod
    def read(cls, path: str) -> "CheckpointFile":
        file_format = checkpoint_format(path)
        require_intact(path)
        try:
            content = _read_safetensors(path) if file_format == "safetensors" else load_pickle(path)
        except pickle.UnpicklingError:  # its text would advise loading the file unsafely
            raise ModelError(
                f"PyTorch's safe loader refuses {path}. It takes only the default pickle protocol, nothing from the "
                "os or sys modules, and only tensors and plain values in a file from before PyTorch 1.6.",
                RESAVE,
            ) from None
        except Exception as error:
            raise ModelError(f"Cannot read the weights in {path} ({describe(error)}). {RESAVE}") from None
        if isinstance(content, UnreadObject):
            raise ModelError(f"{path} holds a whole {content.name}, and loading that could run code. {RESAVE}")
        if not isinstance(content, Mapping):
            raise ModelError(f"{path} holds a {type(content).__name__}, not named weights. {RESAVE}")
        checkpoint = cls(path, content)
        if not checkpoint.entries:
            keys = join_truncated([str(key) for key in content]) or "nothing"
            raise ModelError(f"Cannot tell where the weights are in {path}, which holds {keys}. {RESAVE}")
        return checkpoint

    @property
    def name(self) -> str:
        return Path(self.path).name

    @cached_property
    def entries(self) -> dict[tuple[str, ...], StateDict]:
        """Each group of tensors, by the keys that lead to it. Those at the top have no keys."""
        return dict(_groups_of_tensors(self.content, ()))

    def values_under(self, entry: tuple[str, ...]) -> dict[str, Any]:
        """All that one of the `entries` holds, and not only its tensors."""
        values = _by_key(self.content)
        for key in entry:
            values = _by_key(values[key])
        return values

    def renamed(self, names: Mapping[str, str]) -> "CheckpointFile":
        """The same file, with the new one of `names` for each tensor that has an old one, after any prefix."""
        return replace(self, content=_with_keys_renamed(self.content, names)) if names else self

    def find_tensor(self, name: str) -> Tensor | None:
        """The first tensor that has this name, with or without a prefix."""
        for state in self.entries.values():
            for key, tensor in state.items():
                if key == name or key.endswith(f".{name}"):
                    return tensor
        return None

    @property
    def class_names(self) -> tuple[str, ...]:
        for key in _CLASS_NAME_KEYS:
            names = self.content.get(key)
            if isinstance(names, dict | list | tuple) and not _has_unread_object(names):
                with suppress(TypeError, ValueError):
                    return names_from(names)
        return ()


def _read_safetensors(path: str) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    return json.loads(metadata.get(METADATA_KEY, "{}")) | load_file(path)


def _with_keys_renamed(content: Mapping[Any, Any], names: Mapping[str, str]) -> dict[Any, Any]:
    renamed = {}
    for key, value in content.items():
        old = next((old for old in names if f".{key}".endswith(f".{old}")), None)
        if old:
            key = key.removesuffix(old) + names[old]
        renamed[key] = _with_keys_renamed(value, names) if isinstance(value, Mapping) else value
    return renamed


def _by_key(container: Any) -> dict[str, Any]:
    items = container.items() if isinstance(container, Mapping) else enumerate(container)
    return {str(key): value for key, value in items}


def _groups_of_tensors(container: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], StateDict]]:
    items = _by_key(container).items()
    state = {key: value for key, value in items if isinstance(value, Tensor)}
    if state:
        yield keys, state
    if len(keys) < _DEEPEST_ENTRY:
        for key, value in items:
            if isinstance(value, Mapping | list | tuple):
                yield from _groups_of_tensors(value, (*keys, key))


def _has_unread_object(names: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> bool:
    values = [*names, *names.values()] if isinstance(names, dict) else names
    return any(isinstance(value, UnreadObject) for value in values)
