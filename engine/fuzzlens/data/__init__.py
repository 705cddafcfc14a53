"""Image sets: the bundled ones, files and arrays."""

from fuzzlens.data.image_set import ImageSet
from fuzzlens.data.sources import load_data

__all__ = ["ImageSet", "load_data"]
