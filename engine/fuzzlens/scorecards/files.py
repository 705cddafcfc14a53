"""A scorecard as a file: its cells as CSV, or its report as HTML."""

from pathlib import Path

from fuzzlens.errors import SettingsError
from fuzzlens.export import rows_to_csv, saving
from fuzzlens.runs import ScorecardStore
from fuzzlens.scorecards.report import report
from fuzzlens.scorecards.results import require_results
from fuzzlens.scorecards.summary import cell_rows
from fuzzlens.text import printable


def to_csv(store: ScorecardStore) -> bytes:
    return rows_to_csv(cell_rows(require_results(store)))


def to_html(store: ScorecardStore) -> bytes:
    return printable(report(store)).encode()


def export(store: ScorecardStore, path: Path) -> None:
    """Save a scorecard in the format that the path's extension names."""
    formats = {".csv": to_csv, ".html": to_html}
    if path.suffix.lower() not in formats:
        raise SettingsError(f"Cannot export a scorecard to {path.name!r}. End the name with .csv or .html.")
    content = formats[path.suffix.lower()](store)
    with saving(path) as file:
        file.write(content)
