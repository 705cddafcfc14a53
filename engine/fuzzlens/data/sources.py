"""Opening data by its bundled name or its path."""

import os
import zipfile
import zlib
from functools import cache

import numpy as np

from fuzzlens.data.image_set import ImageSet
from fuzzlens.data.mnist import read_mnist
from fuzzlens.errors import DataError, describe
from fuzzlens.settings import bundled
from fuzzlens.settings.base import unknown

MAX_BYTES = 8 * 2**30
_HOW_TO_SAVE = "Save it with numpy.savez(path, images=..., labels=...)."


def load_data(source: str) -> ImageSet:
    if source in bundled.DATA:
        return _load_bundled(source)
    if not source.lower().endswith(".npz"):
        raise DataError(f"{unknown('data', source, bundled.DATA)} Or give an .npz file with images and labels.")
    if not os.path.isfile(source):  # noqa: PTH113 (pathlib's raises for an over-long name)
        raise DataError(f"The data file {source} does not exist. Check the path.")
    try:
        return _read_npz(source)
    except DataError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"Cannot read {source} as arrays of numbers ({describe(error)}). {_HOW_TO_SAVE}") from None


@cache
def _load_bundled(source: str) -> ImageSet:
    return ImageSet(source, *read_mnist(source.partition(":")[2]))


def _read_npz(source: str) -> ImageSet:
    with zipfile.ZipFile(source) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > MAX_BYTES:
        raise DataError(f"{source} unpacks to {size / 2**30:.0f} GB, over the limit of 8 GB. Save a sample of it.")
    with np.load(source, allow_pickle=False) as arrays:
        # Labels under another key would silently be replaced by the model's own predictions.
        if "images" not in arrays or ("labels" not in arrays and len(arrays) > 1):
            held = ", ".join(arrays) or "nothing"
            raise DataError(f"{source} holds {held}, not images and labels. {_HOW_TO_SAVE}")
        return ImageSet.from_arrays(source, arrays["images"], arrays.get("labels"))
