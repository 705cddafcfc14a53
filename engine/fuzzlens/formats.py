"""Telling a model file's format from its first bytes and its index, without waiting for torch to load."""

import os
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open

from fuzzlens.errors import ModelError
from fuzzlens.messages import Fix

WHAT_WORKS = "Give timm:NAME, torchvision:NAME, hf:NAME, file.py:callable, or an ONNX, .pt2 or TorchScript file."
RESAVE = "Save it again with torch.save(model.state_dict(), path)."

GraphFormat = Literal["ONNX", "TorchScript", "an exported program"]
_BY_SUFFIX: dict[str, GraphFormat] = {".onnx": "ONNX", ".pt2": "an exported program"}
_FOREIGN = {".h5": "Keras", ".keras": "Keras", ".pb": "TensorFlow", ".tflite": "TensorFlow Lite"}


def _members(path: str) -> list[str]:
    """The files in an archive of PyTorch's, without its one top folder. Empty if the file is no zip."""
    with suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return [name.partition("/")[2] for name in archive.namelist()]
    return []


def graph_format(path: str) -> GraphFormat | None:
    """The format of a file that holds a whole model, and not only its weights. Raises for another framework's."""
    suffix = Path(path).suffix.lower()
    if suffix in _FOREIGN:
        raise ModelError(
            f"{path} is a {_FOREIGN[suffix]} model. Convert it to ONNX, or give a function that runs it "
            "(file.py:callable)."
        )
    members = _members(path)
    if "constants.pkl" in members:
        return "TorchScript"
    if "archive_format" in members:
        return "an exported program"
    return _BY_SUFFIX.get(suffix)


def checkpoint_format(path: str) -> Literal["safetensors", "torch"]:
    """The format of a weights file, whatever its name ends with. Raises if it is neither, or has been cut short."""
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib's raises for an over-long name)
        raise ModelError(f"The weights file {path} does not exist. Check the path.")
    if kind := graph_format(path):
        raise ModelError(
            f"{path} is {kind}, which is a whole model and no checkpoint.", Fix("give it as the model", "model")
        )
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
