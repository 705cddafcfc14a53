"""The pictures that a weakness repair stores: what it trains on, and the clean images that it broke."""

from dataclasses import dataclass

import numpy as np

from fuzzlens.runs import RepairStore

DRAWS_FRAME = 0
BROKEN_FRAME = 1


@dataclass(frozen=True)
class BrokenImage:
    """A clean uint8 `[H, W, C]` image that the original reads rightly and the repaired model does not.

    `row` is its place in the data that was tested. `label` and `answer` are the names of classes.
    """

    image: np.ndarray
    row: int
    label: str
    answer: str


def sample_draws(store: RepairStore) -> dict[str, np.ndarray]:
    """A few training images under `Clean`, and a draw on each under every cause's title. Empty at first."""
    if DRAWS_FRAME not in store.frame_steps():
        return {}
    frame = store.frame(DRAWS_FRAME)
    titles = [cause["title"] for cause in store.meta("setup")["causes"]]
    return {"Clean": frame["clean"], **dict(zip(titles, frame["draws"], strict=True))}


def broken_images(store: RepairStore) -> list[BrokenImage]:
    """The first few of the clean images that a finished repair broke."""
    frame = store.frame(BROKEN_FRAME)
    names = store.meta("report")["class_names"]

    def name(number: int) -> str:
        if number < 0:
            return "NaN"
        return names[number] if names else str(number)

    columns = (frame["images"], frame["rows"], frame["labels"], frame["predictions"])
    return [
        BrokenImage(image, int(row), name(label), name(answer))
        for image, row, label, answer in zip(*columns, strict=True)
    ]
