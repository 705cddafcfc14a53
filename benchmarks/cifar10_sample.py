"""Cut the bundled CIFAR-10 sample from the full set: `python -m benchmarks.cifar10_sample FOLDER`.

FOLDER is as for `train_cifar10`. The sample is the start of each split, so an image keeps its index.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from fuzzlens.paths import ASSETS

COUNTS = {"train": 4000, "test": 2000}
COLUMNS = 100  # images in a row of the sheet
SIDE = 32

if __name__ == "__main__":
    (ASSETS / "cifar10").mkdir(exist_ok=True)
    for split, count in COUNTS.items():
        with np.load(Path(sys.argv[1]) / f"{split}.npz") as arrays:
            images = arrays["images"][:count]
            labels = arrays["labels"][:count]
        rows_of_images = images.reshape(-1, COLUMNS, SIDE, SIDE, 3)
        sheet = rows_of_images.swapaxes(1, 2).reshape(-1, SIDE * COLUMNS, 3)
        Image.fromarray(sheet).save(ASSETS / "cifar10" / f"{split}.webp", lossless=True)
        np.savetxt(ASSETS / "cifar10" / f"{split}-labels.txt", labels.reshape(-1, COLUMNS), "%d")
