"""The inputs that the new model broke or fixed. Changed ones are made again from the clean ones that the run kept."""

from dataclasses import dataclass

import numpy as np

from fuzzlens.diffs.results import CLEAN_IMAGES, DiffResults, Part
from fuzzlens.diffs.store import NEW, OLD
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.sweep.store import CLEAN, Answers, can_draw


@dataclass(frozen=True)
class DiffExample:
    """An input for which the two models give different answers, which are class names like its `label`.

    Attributes:
        row: the image's place in the data.
        label: None if the images have no labels.
        condition, severity: `clean` and 0 for an unchanged image.
        image, clean_image: uint8 `[H, W, C]`, the input and the image that it was made from.
    """

    row: int
    label: str | None
    condition: str
    severity: int
    old: str
    new: str
    image: np.ndarray
    clean_image: np.ndarray


def examples(results: DiffResults, part: Part, limit: int, *, fixed: bool = False) -> list[DiffExample]:
    """The part's inputs that the new model broke, or else fixed, among the images that the run kept.

    An image appears once, at the mildest severity at which that happens, and the mildest come first. A person can
    still read those, so they show best what has changed.
    """
    columns = [column for column in results.columns(part) if _can_draw(results, column)]
    if not columns:
        return []
    answers = results.clean_answers if part.subject == CLEAN_IMAGES else results.answers
    before, after = (is_right[:, columns] for is_right in results.setup.are_right(answers))
    is_example = (after & ~before) if fixed else (before & ~after)
    is_wanted = is_example.any(axis=1) & np.isin(answers.rows, list(results.store.kept_rows()))
    if part.label is not None:
        is_wanted &= answers.labels == part.label
    indices = np.flatnonzero(is_wanted)
    first_columns = np.array(columns)[is_example[indices].argmax(axis=1)].tolist()
    found = sorted(zip(indices.tolist(), first_columns, strict=True), key=lambda pair: _cell(results, pair[1])[1])
    found = found[:limit]
    clean_images = results.store.clean_images([int(answers.rows[index]) for index, _ in found])
    return [_example(results, answers, *pair, image) for pair, image in zip(found, clean_images, strict=True)]


def _cell(results: DiffResults, column: int) -> tuple[str, int]:
    """The condition and the severity of a column."""
    if column == CLEAN:
        return CLEAN_IMAGES, 0
    position, step = divmod(column - 1, len(SEVERITIES))
    return results.setup.conditions[position].name, SEVERITIES[step]


def _can_draw(results: DiffResults, column: int) -> bool:
    return column == CLEAN or can_draw(results.store, _cell(results, column)[0])


def _example(results: DiffResults, answers: Answers, index: int, column: int, clean_image: np.ndarray) -> DiffExample:
    setup = results.setup
    row = int(answers.rows[index])
    condition, severity = _cell(results, column)
    predictions = answers.predictions[index, column].tolist()
    return DiffExample(
        row=row,
        label=setup.class_name(int(answers.labels[index])) if setup.is_labelled else None,
        condition=condition,
        severity=severity,
        old=setup.class_name(predictions[OLD]),
        new=setup.class_name(predictions[NEW]),
        image=results.redrawn(clean_image[None], [row], condition, [severity])[0, 0] if severity else clean_image,
        clean_image=clean_image,
    )


def first_to_show(results: DiffResults) -> Part:
    """The part whose pictures explain the verdict best: the clearest loss, or else where most was broken."""
    if results.losses:
        return results.losses[0]
    if results.gains and results.comparison.open_falls:
        return results.part(CLEAN_IMAGES, label=next(iter(results.comparison.open_falls)))
    parts = [results.part(name) for name in (CLEAN_IMAGES, *results.comparison.conditions)]
    return max(parts, key=lambda part: part.change.broken / part.change.inputs)
