"""A campaign's findings in each of the formats that they can be exported in."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any

import numpy as np

from fuzzlens.campaign.findings import SCALARS
from fuzzlens.campaign.lineages import lineage_text
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.pictures import to_png
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import Finding
from fuzzlens.text import class_name
from fuzzlens.views.csv_tables import to_csv

_COPIED_COLUMNS = (*SCALARS, "review", "repeats")
COLUMNS = (*_COPIED_COLUMNS, "lineage", "peer_predictions", "label_name", "prediction_name", "needs", "severity")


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
    store: CampaignStore, file: IO[bytes], ending: str, selection: Selection, on_progress: ProgressCallback = silent
) -> int:
    """Write the selected findings as `.npz`, `.csv` or `.zip`, and return how many there were."""
    expected = max(1, store.findings.count(selection))
    written = 0

    def findings() -> Iterator[Finding]:
        nonlocal written
        for finding in store.findings.select(selection):
            on_progress("Exporting", written / expected)
            written += 1
            yield finding

    class_names = store.class_names
    if ending == ".npz":
        np.savez_compressed(file, **to_arrays(findings(), store.findings.image_shape))
    elif ending == ".csv":
        file.write(to_csv(COLUMNS, (table_row(finding, class_names) for finding in findings())))
    else:
        _write_zip(file, findings(), store)
    return written


def export_bytes(store: CampaignStore, ending: str, selection: Selection) -> bytes:
    """What `write` writes, for a download."""
    buffer = io.BytesIO()
    write(store, buffer, ending, selection)
    return buffer.getvalue()


def _write_zip(file: IO[bytes], findings: Iterable[Finding], store: CampaignStore) -> None:
    """Write a PNG for each finding, and a table that names them. They bear the run's time, so exports are alike."""
    class_names = store.class_names
    member = partial(zipfile.ZipInfo, date_time=store.created.timetuple()[:6])
    rows = []
    with zipfile.ZipFile(file, "w") as archive:
        for finding in findings:
            name = png_name(finding)
            archive.writestr(member(name), to_png(finding.image))
            rows.append({"file": name, **table_row(finding, class_names)})
        archive.writestr(member("findings.csv"), to_csv(("file", *COLUMNS), rows), zipfile.ZIP_DEFLATED)


def table_row(finding: Finding, names: Sequence[str]) -> dict[str, Any]:
    """A finding's value for each of `COLUMNS`. `names` are the classes' names, or empty if they have only numbers."""
    row = {column: getattr(finding, column) for column in _COPIED_COLUMNS}
    row["lineage"] = lineage_text(finding.lineage)
    row["peer_predictions"] = " ".join(map(str, finding.peer_predictions))
    row["label_name"] = class_name(finding.label, names)
    row["prediction_name"] = class_name(finding.prediction, names)
    row["needs"] = " ".join(finding.needs)
    row["severity"] = finding.severity
    return row
