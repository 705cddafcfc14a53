"""The pictures behind a scorecard's cells. The changed ones are made again from the clean ones that the run kept."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fuzzlens.scorecards.results import Cell, ScorecardResults
from fuzzlens.sweep.store import CLEAN, NOT_ASKED

_IMAGES_TO_BROWSE = 50


@dataclass(frozen=True)
class ReadImage:
    """A uint8 `[H, W, C]` image, with the class that the model took it for."""

    image: np.ndarray
    prediction: int


@dataclass(frozen=True)
class ScorecardExample:
    """One image of the data, at its `row` there: clean, and at one or more severities of a condition."""

    row: int
    label: int
    clean: ReadImage
    changed: list[ReadImage]


@dataclass(frozen=True)
class _Record:
    """What the store has about one image. `predictions` and `is_broken` have a value for each column."""

    row: int
    label: int
    predictions: np.ndarray
    is_broken: np.ndarray


def failures(results: ScorecardResults, cell: Cell, limit: int, label: int | None = None) -> list[ScorecardExample]:
    """The first kept images that are read rightly when clean and wrongly in this cell, of one class or of all."""
    with closing(_kept_records(results)) as records:
        broken = (record for record in records if record.is_broken[cell.column] and label in (None, record.label))
        chosen = list(islice(broken, limit))
    return _examples(results, chosen, cell.condition.name, [cell.severity])


def at_every_severity(results: ScorecardResults, condition: str, position: int = 0) -> ScorecardExample:
    """One of the first images that are read rightly, at every severity. Past the last, `position` starts again."""
    with closing(_kept_records(results)) as records:
        column = results.rows[condition][0].column
        first = [record for record in islice(records, _IMAGES_TO_BROWSE) if record.predictions[column] != NOT_ASKED]
    right = [record for record in first if record.predictions[CLEAN] == record.label] or first
    chosen = right[position % len(right)]
    return _examples(results, [chosen], condition, results.setup.condition(condition).severities)[0]


def _kept_records(results: ScorecardResults) -> Generator[_Record]:
    kept = results.store.kept_rows()
    for answers in results.answers():
        is_broken = answers.are_broken(results.setup.no_answer)
        for index, row in enumerate(answers.rows.tolist()):
            if row in kept:
                yield _Record(row, int(answers.labels[index]), answers.predictions[index], is_broken[index])


def _examples(
    results: ScorecardResults, records: list[_Record], condition: str, severities: Sequence[int]
) -> list[ScorecardExample]:
    if not records:
        return []
    setup = results.setup
    rows = [record.row for record in records]
    clean_images = results.store.clean_images(rows, setup.image_shape)
    changed_images = results.redrawn(clean_images, rows, condition, severities)
    examples = []
    for record, clean_image, copies in zip(records, clean_images, changed_images, strict=True):
        clean = ReadImage(clean_image, int(record.predictions[CLEAN]))
        changed = [
            ReadImage(image, int(record.predictions[setup.column(condition, severity)]))
            for severity, image in zip(severities, copies, strict=True)
        ]
        examples.append(ScorecardExample(record.row, record.label, clean, changed))
    return examples
