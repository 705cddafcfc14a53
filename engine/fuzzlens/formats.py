"""Telling a model file's format from its first bytes and its index, without waiting for torch to load."""

import os
import pickle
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
    """The files in an archive of PyTorch's, without its one top folder. Empty if the file is no zip."""
    with suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return [name.partition("/")[2] for name in archive.namelist()]
    return []


def refuse_frozen_graph(path: str) -> None:
    """Raise for a format that holds a graph, and so has no modules whose neurons could be read."""
    is_torchscript = "constants.pkl" in _members(path)
    kind = "TorchScript" if is_torchscript else _GRAPHS.get(Path(path).suffix.lower())
    if kind:
        raise ModelError(f"{path} is {kind}, whose neurons cannot be read. {WHAT_WORKS}")


def checkpoint_format(path: str) -> Literal["safetensors", "torch"]:
    """The format of a weights file, whatever its name ends with. Raises if it is neither, or has been cut short."""
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib's raises for an over-long name)
        raise ModelError(f"The weights file {path} does not exist. Check the path.")
    refuse_frozen_graph(path)
    with suppress(OSError, SafetensorError), safe_open(path, "numpy"):
        return "safetensors"
    try:
        with Path(path).open("rb") as file:
            first_byte = file.read(1)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    # torch.save writes a zip, and before PyTorch 1.6 wrote a bare pickle.
    if "data.pkl" in _members(path) or first_byte == pickle.PROTO:
        return "torch"
    raise ModelError(f"{path} is damaged, or is neither safetensors nor a file of torch.save. {RESAVE}")
