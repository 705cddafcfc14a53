"""What the benchmarks and the tests of conditions share: the photographs, and the statistics that are compared."""

import numpy as np

from benchmarks import ROOT
from fuzzlens.data import load_data
from fuzzlens.data.decoding import Framing
from fuzzlens.data.folders import reframe
from fuzzlens.paths import ASSETS

SEVERITIES = (1, 2, 3, 4, 5)
DETERMINISTIC = ("defocus_blur", "zoom_blur", "glare", "low_contrast", "pixelate", "jpeg_compression")
REFERENCE = ROOT / "tests" / "mutators" / "peer-statistics.json"
_PROBES = 24


def bundled_photos() -> np.ndarray:
    """The four bundled photographs, as uint8 `[4, 224, 224, 3]`."""
    photos = reframe(load_data(str(ASSETS / "photos")), Framing((224, 224, 3)))
    return photos.images[np.arange(len(photos))]


def statistics(changed: np.ndarray, originals: np.ndarray) -> dict[str, float]:
    """In grey levels: the images' mean, their mean change, and the mean difference between neighbouring pixels."""
    levels = changed.astype(np.int16)
    return {
        "level": float(levels.mean()),
        "change": float(np.abs(levels - originals).mean()),
        "roughness": float(np.abs(np.diff(levels, axis=2)).mean()),
    }


def probes(images: np.ndarray) -> list[int]:
    """The values at a few fixed places."""
    return images.ravel()[np.random.RandomState(0).randint(images.size, size=_PROBES)].tolist()
