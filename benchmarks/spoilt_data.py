"""Data with known faults, for measuring an audit: near-copies of training images, and wrong labels."""

import io

import numpy as np
from PIL import Image, ImageEnhance

COPYING = ("re-encoded", "resized", "cropped", "brightened")


def near_copy(image: np.ndarray, how: str, rng: np.random.Generator) -> np.ndarray:
    """A uint8 `[H, W, C]` image as it might turn up again in another set."""
    picture = Image.fromarray(image.squeeze())
    size = np.array(picture.size)
    if how == "re-encoded":
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=int(rng.integers(50, 91)))
        picture = Image.open(file)
    elif how == "resized":
        picture = picture.resize((size * rng.uniform(0.6, 1.6)).round().astype(int).tolist()).resize(picture.size)
    elif how == "cropped":
        lost = size * rng.uniform(0.03, 0.12)
        corner = lost * rng.random(2)
        picture = picture.resize(picture.size, box=(*corner, *(corner + size - lost)))
    else:
        picture = ImageEnhance.Brightness(picture).enhance(rng.uniform(0.75, 1.25))
    return np.asarray(picture).reshape(image.shape)


def with_wrong_labels(labels: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The labels, of which this share has become another class by lot."""
    classes = labels.max() + 1
    rows = rng.choice(len(labels), round(share * len(labels)), replace=False)
    spoilt = labels.copy()
    spoilt[rows] = (labels[rows] + rng.integers(1, classes, len(rows))) % classes
    return spoilt
