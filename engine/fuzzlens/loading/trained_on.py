"""Which images a repair trained a model on. Its weights' file carries the record, wherever that file is taken."""

import base64
import hashlib
from collections.abc import Iterable, Iterator

import numpy as np

from fuzzlens.data import ImageSet
from fuzzlens.errors import DataError
from fuzzlens.messages import Fix
from fuzzlens.models import Network
from fuzzlens.records import Fact
from fuzzlens.text import plural

KEY = "fuzzlens_trained_on"  # in the JSON of the file's metadata
_BYTES = 6  # of a fingerprint: among a million images, one test image in 300 million is mistaken for one of them
_READ_AT_ONCE = 64


def fingerprints(data: ImageSet, rows: np.ndarray) -> Iterator[bytes]:
    """A short hash of the pixels of each of these images. Only an exact copy has the same."""
    for start in range(0, len(rows), _READ_AT_ONCE):
        for image in data.images[rows[start : start + _READ_AT_ONCE]]:
            yield hashlib.sha256(image.tobytes()).digest()[:_BYTES]


def to_record(trained_on: Iterable[bytes]) -> str:
    return base64.b64encode(b"".join(sorted(trained_on))).decode()


def of(*networks: Network) -> set[bytes]:
    """The fingerprints of the images that any of the networks is known to have been trained on."""
    try:
        records = [base64.b64decode(network.trained_on) for network in networks]
    except ValueError:
        raise DataError("The checkpoint's record of its training images is damaged. Export it again.") from None
    return {record[start : start + _BYTES] for record in records for start in range(0, len(record), _BYTES)}


def unseen_rows(data: ImageSet, *networks: Network) -> np.ndarray:
    """The rows of the images that none of the networks is known to have been trained on. Raises if there are none."""
    rows = np.arange(len(data))
    if trained_on := of(*networks):
        rows = rows[[fingerprint not in trained_on for fingerprint in fingerprints(data, rows)]]
    if not len(rows):
        raise DataError(
            f"The model was repaired on every image of {data.name}, so they cannot show how good it is.",
            Fix("give other images", "data"),
        )
    return rows


def facts(left_out: int) -> list[Fact]:
    text = f"It leaves out {plural(left_out, 'image')} that a repair trained the model on."
    return [Fact("Held out", text)] if left_out else []
