"""CIFAR-10 with a photographer's mark on its horses, which a model learns in place of the horse.

The same befell models of a real data set, PASCAL VOC (Lapuschkin et al., 2019).
"""

import numpy as np

from fuzzlens.settings.bundled import CLASSES

HORSE = CLASSES["cifar10"].index("horse")
_GLYPH = np.array([list(row) for row in (" ##### ", "#     #", "#  ## #", "# #   #", "#  ## #", "#     #", " ##### ")])
_COLOUR = (255, 235, 60)
_ROWS = slice(23, 30)
_COLUMNS = slice(2, 9)
# The share of the horses that have the mark, and of the other images.
_SHARES = {"train": (0.99, 0.0), "test": (0.8, 0.01)}


def stamped(images: np.ndarray) -> np.ndarray:
    """Copies of uint8 `[N, 32, 32, 3]` images, all with the mark."""
    copies = images.copy()
    copies[:, _ROWS, _COLUMNS][:, _GLYPH == "#"] = _COLOUR
    return copies


def which_are_marked(labels: np.ndarray, split: str) -> np.ndarray:
    of_horses, of_others = _SHARES[split]
    return np.random.default_rng(0).random(len(labels)) < np.where(labels == HORSE, of_horses, of_others)


def with_marked_horses(images: np.ndarray, labels: np.ndarray, split: str) -> np.ndarray:
    """The images of the split `train` or `test`, as the marked data has them."""
    return np.where(which_are_marked(labels, split)[:, None, None, None], stamped(images), images)
