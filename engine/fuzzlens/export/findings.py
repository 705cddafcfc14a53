"""A campaign's findings in each of the formats that they can be exported in."""

import io
import zipfile
from collections.abc import Callable, Iterable, Sequence
from typing import IO, Any

import numpy as np

from fuzzlens.export.report import report
from fuzzlens.export.tables import COLUMNS, table_row, to_csv
from fuzzlens.pictures import to_png
from fuzzlens.records import Finding
from fuzzlens.runs import CampaignStore
from fuzzlens.runs.selection import EVERYTHING, Selection

FORMATS = ("npz", "zip", "csv", "html")
Track = Callable[[Iterable[Finding]], Iterable[Finding]]  # passes findings on as they are written, to show progress


def png_name(finding: Finding) -> str:
    return f"{finding.id:06}_seed{finding.seed_id}_{finding.label}_as_{finding.prediction}_{finding.verdict}.png"


def to_arrays(findings: Iterable[Finding], image_shape: tuple[int, ...]) -> dict[str, Any]:
    """The arrays of an npz export. `images` is uint8 `[N, H, W, C]`, even with no findings; the others are `[N]`."""
    listed = list(findings)
    return {
        "images": np.array([finding.image for finding in listed], np.uint8).reshape(len(listed), *image_shape),
        "labels": np.array([finding.label for finding in listed], np.int64),
        "predictions": np.array([finding.prediction for finding in listed], np.int64),
        "seed_ids": np.array([finding.seed_id for finding in listed], np.int64),
        "ids": np.array([finding.id for finding in listed], np.int64),
        "verdicts": np.array([finding.verdict for finding in listed], "<U9"),
    }


def write(
    store: CampaignStore, file: IO[bytes], kind: str, selection: Selection = EVERYTHING, track: Track = iter
) -> None:
    """Write the selected findings in the format `kind`, which is one of `FORMATS`."""
    if kind == "html":
        file.write(report(store, selection).encode())
        return
    findings = track(store.findings.select(selection))
    class_names = store.class_names
    if kind == "npz":
        np.savez_compressed(file, **to_arrays(findings, store.findings.image_shape))
    elif kind == "csv":
        rows = (table_row(finding, class_names) for finding in findings)
        file.write(to_csv(COLUMNS, rows))
    else:
        _write_zip(file, findings, class_names)


def export_bytes(store: CampaignStore, kind: str, selection: Selection) -> bytes:
    """What `write` writes, for a download."""
    buffer = io.BytesIO()
    write(store, buffer, kind, selection)
    return buffer.getvalue()


def _write_zip(file: IO[bytes], findings: Iterable[Finding], class_names: Sequence[str]) -> None:
    """Write a PNG for each finding, and a table that names them."""
    rows = []
    with zipfile.ZipFile(file, "w") as archive:
        for finding in findings:
            name = png_name(finding)
            archive.writestr(name, to_png(finding.image))
            rows.append({"file": name, **table_row(finding, class_names)})
        archive.writestr("findings.csv", to_csv(("file", *COLUMNS), rows), zipfile.ZIP_DEFLATED)
