"""The bundled MNIST files, in their original idx format."""

import gzip
import struct
from pathlib import Path

import numpy as np

from fuzzlens.paths import ASSETS

_PREFIXES = {"train": "train", "test": "t10k"}


def read_mnist(split: str) -> tuple[np.ndarray, np.ndarray]:
    """Images `[N, 28, 28, 1]` (uint8) and labels `[N]` (int64) of the `train` or `test` split."""
    prefix = _PREFIXES[split]
    images = _read_idx(ASSETS / "mnist" / f"{prefix}-images-idx3-ubyte.gz")
    labels = _read_idx(ASSETS / "mnist" / f"{prefix}-labels-idx1-ubyte.gz")
    return images[..., None], labels.astype(np.int64)


def _read_idx(path: Path) -> np.ndarray:
    content = bytearray(gzip.decompress(path.read_bytes()))
    rank = content[3]
    shape = struct.unpack_from(f">{rank}I", content, 4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)
