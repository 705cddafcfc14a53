"""How far each class rests on colour alone, and on the border."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F

from fuzzlens.audits.reading import Audited, Work, read_answers
from fuzzlens.audits.records import Reliance, Tally
from fuzzlens.models.pixels import grey, to_bytes, to_device, to_host, to_unit
from fuzzlens.records import Arrays
from fuzzlens.stats.accuracy import places_in_class

_IMAGES = 240
_LEAST_OF_A_CLASS = 12
_COLOUR_CELLS = 3  # across an image: enough for a sky above a field, and too few for any shape
_BORDER = 0.12  # of each side
_SHOWN = 6
_CPU = torch.device("cpu")


def _colours_alone(images: np.ndarray) -> np.ndarray:
    coarse = F.adaptive_avg_pool2d(to_unit(to_device(images, _CPU)), _COLOUR_CELLS)
    return to_host(to_bytes(F.interpolate(coarse, images.shape[1:3], mode="bilinear")))


def _without_colour(images: np.ndarray) -> np.ndarray:
    return to_host(to_bytes(grey(to_unit(to_device(images, _CPU))))).repeat(3, axis=3)


def _border_alone(images: np.ndarray) -> np.ndarray:
    """The middle takes the border's own median colour, so that nothing is left of it."""
    _, height, width, _ = images.shape
    top, left = (max(1, round(_BORDER * side)) for side in (height, width))
    is_middle = np.zeros((height, width), bool)
    is_middle[top:-top, left:-left] = True
    colours = np.median(images[:, ~is_middle], axis=1).astype(np.uint8)
    return np.where(is_middle[..., None], colours[:, None, None], images)


def measure_reliance(audited: Audited, labels: list[int]) -> Work[tuple[list[Reliance], Arrays]]:
    """The reliance of each of these classes, and a few of the images under each change.

    It takes images that the model gives their class. A model gives some class to anything, so what counts is how much
    more often a class's own images get it than others do.
    """
    changes: dict[str, Callable[[np.ndarray], np.ndarray]] = {"Border alone": _border_alone}
    if audited.shape[2] == 3:
        changes = {"Colours alone": _colours_alone, "Without colour": _without_colour, **changes}
    right = np.flatnonzero((audited.answers == audited.classes) & np.isin(audited.classes, labels))
    if len(right) == 0:
        return [], {}
    places = places_in_class(audited.classes[right])
    taken = right[np.argsort(places, kind="stable")][: np.sum(places < max(_LEAST_OF_A_CLASS, _IMAGES // len(labels)))]
    images = audited.images[taken]
    classes = audited.classes[taken]
    pictures = {"Unchanged": images[:_SHOWN], "Unchanged answers": classes[:_SHOWN]}
    answers = {}
    for name, change in changes.items():
        changed = change(images)
        answers[name] = yield from read_answers(audited.model, changed)
        pictures |= {name: changed[:_SHOWN], f"{name} answers": answers[name][:_SHOWN]}

    def given(label: int, among: np.ndarray) -> dict[str, Tally]:
        return {name: Tally(int(np.sum(answers[name][among] == label)), int(among.sum())) for name in changes}

    present = np.unique(classes).tolist()
    return [
        Reliance(label, given(label, classes == label), given(label, classes != label)) for label in present
    ], pictures
