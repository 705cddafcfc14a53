"""The pictures behind a scorecard's cells. The changed ones are made again from the clean ones that the run kept."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fuzzlens.errors import SettingsError
from fuzzlens.runs import Store
from fuzzlens.runs.scorecards import CLEAN
from fuzzlens.scorecards.results import Cell, Results
from fuzzlens.settings.conditions import CONDITIONS, GRADED_WARPS, known_members
from fuzzlens.settings.functions import function_hashes
from fuzzlens.settings.scorecard import SEVERITIES

CANNOT_DRAW = "This condition is your own, and this process lacks its code as the run had it, so it draws no pictures."
_IMAGES_TO_BROWSE = 50


@dataclass(frozen=True)
class Picture:
    """A uint8 `[H, W, C]` image, with the class that the model took it for."""

    image: np.ndarray
    prediction: int


@dataclass(frozen=True)
class Example:
    """One image of the data, at its `row` there: clean, and at one or more severities of a condition."""

    row: int
    label: int
    clean: Picture
    changed: list[Picture]


@dataclass(frozen=True)
class _Record:
    """What the store has about one image. `predictions` and `is_broken` have a value for each column."""

    row: int
    label: int
    predictions: np.ndarray
    is_broken: np.ndarray


def can_draw(store: Store, condition: str) -> bool:
    """Whether this process has the condition as the run had it. A user's own may be gone, or may have changed."""
    if condition in (*CONDITIONS, *GRADED_WARPS):
        return True
    try:
        store.load_plugins()
    except SettingsError:
        return False
    members = known_members([condition])
    stored_hashes = store.meta("setup")["hashes"]
    return bool(members) and function_hashes(members).items() <= stored_hashes.items()


def failures(results: Results, cell: Cell, limit: int, label: int | None = None) -> list[Example]:
    """The first kept images that are read rightly when clean and wrongly in this cell, of one class or of all."""
    with closing(_kept_records(results)) as records:
        broken = (record for record in records if record.is_broken[cell.column] and label in (None, record.label))
        chosen = list(islice(broken, limit))
    return _examples(results, chosen, cell.condition.name, [cell.severity])


def at_every_severity(results: Results, condition: str, position: int = 0) -> Example:
    """One of the first kept images at all five severities. Past the last of them, `position` starts again."""
    with closing(_kept_records(results)) as records:
        first = list(islice(records, _IMAGES_TO_BROWSE))
    chosen = first[position % len(first)]
    return _examples(results, [chosen], condition, SEVERITIES)[0]


def _kept_records(results: Results) -> Generator[_Record]:
    kept = results.store.kept_rows()
    for answers in results.answers():
        is_broken = answers.are_broken(results.setup.no_answer)
        for index, row in enumerate(answers.rows.tolist()):
            if row in kept:
                yield _Record(row, int(answers.labels[index]), answers.predictions[index], is_broken[index])


def _examples(results: Results, records: list[_Record], condition: str, severities: Sequence[int]) -> list[Example]:
    if not records:
        return []
    setup = results.setup
    rows = [record.row for record in records]
    clean_images = results.store.clean_images(rows, setup.image_shape)
    changed_images = _change(results, clean_images, rows, condition, severities)
    examples = []
    for record, clean_image, copies in zip(records, clean_images, changed_images, strict=True):
        clean = Picture(clean_image, int(record.predictions[CLEAN]))
        changed = [
            Picture(image, int(record.predictions[setup.column(condition, severity)]))
            for severity, image in zip(severities, copies, strict=True)
        ]
        examples.append(Example(record.row, record.label, clean, changed))
    return examples


def _change(
    results: Results, images: np.ndarray, rows: list[int], condition: str, severities: Sequence[int]
) -> np.ndarray:
    """The images at each severity, as `[N, severities, H, W, C]`."""
    if not can_draw(results.store, condition):
        raise SettingsError(CANNOT_DRAW)
    # Imported here, so that a page can show its figures while torch is still loading.
    from fuzzlens.scorecards.changes import redrawn

    return redrawn(images, rows, results.store.settings.random_seed, condition, severities, results.setup.fill)
