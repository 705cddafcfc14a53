"""Results as files: findings as arrays, PNGs, a table or a report; weights; a study's rows."""

import csv
import io
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from fuzzlens.errors import RunError, SettingsError
from fuzzlens.export.report import report
from fuzzlens.pictures import to_png
from fuzzlens.presentation.lineages import lineage_text
from fuzzlens.records import Finding
from fuzzlens.runs import CampaignStore, Selection, TrainingStore
from fuzzlens.runs.findings import EVERYTHING, SCALARS

FORMATS = ("npz", "zip", "csv", "html")
COLUMNS = (*SCALARS, "review", "repeats", "lineage", "peer_predictions", "label_name", "prediction_name")
Track = Callable[[Iterable[Finding]], Iterable[Finding]]


def png_name(finding: Finding) -> str:
    return f"{finding.id:06}_seed{finding.seed_id}_{finding.label}_as_{finding.prediction}_{finding.verdict}.png"


def table_row(finding: Finding, names: Sequence[str]) -> dict[str, Any]:
    texts = {"lineage": lineage_text(finding.lineage), "peer_predictions": " ".join(map(str, finding.peer_predictions))}
    for column, number in (("label_name", finding.label), ("prediction_name", finding.prediction)):
        texts[column] = names[number] if names else str(number)
    return {name: texts[name] if name in texts else getattr(finding, name) for name in COLUMNS}


def to_arrays(findings: Iterable[Finding], image_shape: tuple[int, ...]) -> dict[str, Any]:
    listed = list(findings)
    numbers = {"labels": "label", "predictions": "prediction", "seed_ids": "seed_id", "ids": "id"}
    return {
        "images": np.array([finding.image for finding in listed], np.uint8).reshape(len(listed), *image_shape),
        **{key: np.array([getattr(finding, name) for finding in listed], np.int64) for key, name in numbers.items()},
        "verdicts": np.array([finding.verdict for finding in listed], "<U9"),
    }


def write(
    store: CampaignStore, file: IO[bytes], kind: str, selection: Selection = EVERYTHING, track: Track = iter
) -> None:
    """Write the selected findings in the format `kind`. `track` may wrap them, to show progress."""
    findings, names = track(store.findings.select(selection)), store.class_names
    if kind == "npz":
        np.savez_compressed(file, **to_arrays(findings, store.findings.image_shape))
    elif kind == "html":
        file.write(report(store, selection).encode())
    elif kind == "csv":
        file.write(_to_csv(COLUMNS, (table_row(each, names) for each in findings)))
    else:
        _write_zip(file, findings, names)


def export_bytes(store: CampaignStore, kind: str, selection: Selection) -> bytes:
    buffer = io.BytesIO()
    write(store, buffer, kind, selection)
    return buffer.getvalue()


def export(store: CampaignStore, path: Path, selection: Selection = EVERYTHING, track: Track = iter) -> None:
    """The format follows the extension. An existing file is replaced only by a complete one."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise SettingsError(f"Cannot export to {path.name!r}. End the name with .npz, .zip, .csv or .html.")
    with _replacing(path) as file:
        write(store, file, kind, selection, track)


def export_rows(rows: Sequence[dict[str, Any]], path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise SettingsError(f"Cannot export a study to {path.name!r}. End the name with .csv.")
    with _replacing(path) as file:
        file.write(rows_to_csv(rows))


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def export_product(store: TrainingStore, path: Path) -> None:
    """Copy a finished training's weights. No file is ever replaced: it might be the original model."""
    if not store.product.exists():
        raise RunError(f"Run {store.id} has not finished, so it has no weights yet. Resume it first.")
    try:
        with path.open("xb") as file:
            file.write(store.product.read_bytes())
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}. Choose another name.") from None


def rows_to_csv(rows: Sequence[dict[str, Any]]) -> bytes:
    return _to_csv(rows[0] if rows else (), rows)


def _as_text(value: Any) -> Any:
    """A spreadsheet would take a user's text that starts like a formula for one."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def _to_csv(columns: Iterable[str], rows: Iterable[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns))
    writer.writeheader()
    writer.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)
    content = text.getvalue()
    return content.encode("utf-8" if content.isascii() else "utf-8-sig")  # without the mark, Excel garbles accents


def _write_zip(file: IO[bytes], findings: Iterable[Finding], names: Sequence[str]) -> None:
    rows = []
    with zipfile.ZipFile(file, "w") as archive:
        for finding in findings:
            archive.writestr(png_name(finding), to_png(finding.image))
            rows.append({"file": png_name(finding), **table_row(finding, names)})
        archive.writestr("findings.csv", _to_csv(("file", *COLUMNS), rows), zipfile.ZIP_DEFLATED)
