"""Saving an export at a path that the user chose. A file appears there only once it is complete."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from fuzzlens.errors import SettingsError
from fuzzlens.export.destination import expand_home, saving
from fuzzlens.export.findings import FORMATS, Track, write
from fuzzlens.export.tables import rows_to_csv
from fuzzlens.runs import CampaignStore, Store, TrainingStore
from fuzzlens.runs.catalogue import require_product
from fuzzlens.runs.selection import EVERYTHING, Selection

S = TypeVar("S", bound=Store)


def export(store: CampaignStore, path: Path, selection: Selection = EVERYTHING, track: Track = iter) -> None:
    """Save a campaign's selected findings, in the format that the path's extension names."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise SettingsError(
            f"Cannot export to {path.name!r}. End the name with .npz, .zip, .csv or .html, or .suite to replay it."
        )
    with saving(path) as file:
        write(store, file, kind, selection, track)


def export_as(store: S, path: Path, formats: Mapping[str, Callable[[S], bytes]]) -> None:
    """Save a run in the format that the path's extension names. `formats` has a function for each extension."""
    if path.suffix.lower() not in formats:
        endings = " or ".join(formats)
        raise SettingsError(f"Cannot export a {store.kind} to {path.name!r}. End the name with {endings}.")
    content = formats[path.suffix.lower()](store)
    with saving(path) as file:
        file.write(content)


def export_rows(rows: Sequence[dict[str, Any]], path: Path) -> None:
    """Save a study's rows as CSV."""
    if path.suffix.lower() != ".csv":
        raise SettingsError(f"Cannot export a study to {path.name!r}. End the name with .csv.")
    with saving(path) as file:
        file.write(rows_to_csv(rows))


def export_product(store: TrainingStore, path: Path) -> None:
    """Copy a training's weights. An existing file is not replaced, as it might be the original model."""
    require_product(store)
    if os.path.lexists(expand_home(path)):
        raise SettingsError(f"Cannot write {path}: File exists. Choose another name.")
    with saving(path) as file:
        file.write(store.product.read_bytes())
