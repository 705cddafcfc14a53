"""Saving an export at a path that the user chose. A file appears there only once it is complete."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from fuzzlens.errors import RunError, SettingsError
from fuzzlens.export.findings import FORMATS, Track, write
from fuzzlens.export.tables import rows_to_csv
from fuzzlens.paths import atomic_write
from fuzzlens.runs import CampaignStore, TrainingStore
from fuzzlens.runs.selection import EVERYTHING, Selection


def export(store: CampaignStore, path: Path, selection: Selection = EVERYTHING, track: Track = iter) -> None:
    """Save a campaign's selected findings, in the format that the path's extension names."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise SettingsError(f"Cannot export to {path.name!r}. End the name with .npz, .zip, .csv or .html.")
    with _saving(path) as file:
        write(store, file, kind, selection, track)


def export_rows(rows: Sequence[dict[str, Any]], path: Path) -> None:
    """Save a study's rows as CSV."""
    if path.suffix.lower() != ".csv":
        raise SettingsError(f"Cannot export a study to {path.name!r}. End the name with .csv.")
    with _saving(path) as file:
        file.write(rows_to_csv(rows))


def export_product(store: TrainingStore, path: Path) -> None:
    """Copy a finished training's weights. An existing file is not replaced, as it might be the original model."""
    if not store.product.exists():
        raise RunError(f"Run {store.id} has not finished, so it has no weights yet. Resume it first.")
    if os.path.lexists(path):
        raise SettingsError(f"Cannot write {path}: File exists. Choose another name.")
    with _saving(path) as file:
        file.write(store.product.read_bytes())


@contextmanager
def _saving(path: Path) -> Iterator[IO[bytes]]:
    try:
        with atomic_write(path) as file:
            yield file
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
