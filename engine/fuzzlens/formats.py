"""Telling a model file's format from its first bytes and its index, without waiting for torch to load."""

import os
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open

from fuzzlens.errors import ModelError

WHAT_WORKS = "Give the plain torch.nn.Module, as timm:NAME, torchvision:NAME or file.py:callable, with its weights."
RESAVE = "Save it again with torch.save(model.state_dict(), path)."
_GRAPHS = {".onnx": "ONNX", ".pt2": "an exported program", ".h5": "a Keras model", ".keras": "a Keras model"}


def _members(path: str) -> list[str]:
    with suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return [name.partition("/")[2] for name in archive.namelist()]
    return []


def refuse_frozen_graph(path: str) -> None:
    """Raises for the formats that hold a graph and no modules to listen to."""
    if kind := "TorchScript" if "constants.pkl" in _members(path) else _GRAPHS.get(Path(path).suffix.lower()):
        raise ModelError(f"{path} is {kind}, whose neurons cannot be read. {WHAT_WORKS}")


def checkpoint_format(path: str) -> Literal["safetensors", "torch"]:
    """Whatever its name ends with. Raises if it is neither, or has been cut short."""
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib's raises for an over-long name)
        raise ModelError(f"The weights file {path} does not exist. Check the path.")
    refuse_frozen_graph(path)
    with suppress(OSError, SafetensorError), safe_open(path, "numpy"):
        return "safetensors"
    try:
        with Path(path).open("rb") as file:
            if "data.pkl" in _members(path) or file.read(1) == b"\x80":
                return "torch"
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    raise ModelError(f"{path} is damaged, or is neither safetensors nor a file of torch.save. {RESAVE}")
