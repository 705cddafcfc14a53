"""Generated images with the model's answers."""

from collections.abc import Iterable, Sequence

import numpy as np

from pages.components.pictures import Tile, answer_caption, sheet


def sample_sheet(
    images: np.ndarray, labels: Iterable[int], predictions: np.ndarray, class_names: Sequence[str], columns: int
) -> None:
    tiles = [
        Tile(image, answer_caption(label, prediction, class_names), wrong=label != prediction)
        for image, label, prediction in zip(images, labels, predictions, strict=True)
    ]
    sheet(tiles, columns)
