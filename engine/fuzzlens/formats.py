"""Telling a model file's format from its first bytes and its index, without waiting for torch to load."""

import os
import pickle
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open

from fuzzlens.errors import ModelError
from fuzzlens.lfs import refuse_pointer
from fuzzlens.messages import Fix

WHAT_WORKS = "Give timm:NAME, torchvision:NAME, hf:NAME, file.py:callable, or an ONNX, .pt2 or TorchScript file."
RESAVE = "Save it again with torch.save(model.state_dict(), path)."

CheckpointFormat = Literal["safetensors", "torch"]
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
    refuse_pointer(path, ModelError)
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
    return None if is_checkpoint(path) else _BY_SUFFIX.get(suffix)


def is_checkpoint(path: str) -> bool:
    """Whether a file holds weights alone, whatever its name ends with."""
    return _format_of_weights(path) is not None


def _format_of_weights(path: str) -> CheckpointFormat | None:
    with suppress(OSError, ValueError, SafetensorError), safe_open(path, "numpy"):
        return "safetensors"
    # torch.save writes a zip, and before PyTorch 1.6 wrote a bare pickle.
    with suppress(OSError, ValueError), Path(path).open("rb") as file:
        if file.read(1) == pickle.PROTO or "data.pkl" in _members(path):
            return "torch"
    return None


def checkpoint_format(path: str) -> CheckpointFormat:
    """The format of a weights file, whatever its name ends with. Raises if it is neither, or has been cut short."""
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib's raises for an over-long name)
        raise ModelError(f"The weights file {path} does not exist. Check the path.")
    if kind := graph_format(path):
        raise ModelError(
            f"{path} is {kind}, which is a whole model and no checkpoint.", Fix("give it as the model", "model")
        )
    if file_format := _format_of_weights(path):
        return file_format
    if not os.access(path, os.R_OK):
        raise ModelError(f"Cannot read {path}. Check its permissions.")
    raise ModelError(f"{path} is damaged, or is neither safetensors nor a file of torch.save. {RESAVE}")


def require_intact(path: str) -> None:
    """Raise if a file in an archive of PyTorch's fails its checksum. PyTorch itself would load the damaged weights."""
    if not _members(path):
        return
    with zipfile.ZipFile(path) as archive:
        # A checksum of zero is none: PyTorch can be told not to work them out.
        for member in (member for member in archive.infolist() if member.CRC):
            try:
                with archive.open(member) as file:
                    while file.read(2**24):
                        pass
            except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError):
                raise ModelError(
                    f"{path} is damaged: {member.filename} in it fails its checksum. Copy or download the file again."
                ) from None
