"""A scorecard as a file: its cells as CSV, its report as HTML, or its floors as JUnit XML."""

from pathlib import Path

from fuzzlens.errors import SettingsError
from fuzzlens.export import export_as, junit, rows_to_csv
from fuzzlens.runs import ScorecardStore
from fuzzlens.scorecards import gate
from fuzzlens.scorecards.report import report
from fuzzlens.scorecards.results import require_results
from fuzzlens.scorecards.summary import cell_rows
from fuzzlens.text import printable


def to_csv(store: ScorecardStore) -> bytes:
    return rows_to_csv(cell_rows(require_results(store)))


def to_html(store: ScorecardStore) -> bytes:
    return printable(report(store)).encode()


def to_junit(store: ScorecardStore) -> bytes:
    if not store.settings.min_accuracy:
        raise SettingsError(f"Scorecard {store.id} has no floor (--min-accuracy), so nothing in it can pass or fail.")
    return junit.to_xml(gate.checks(store, store.settings.min_accuracy))


def export(store: ScorecardStore, path: Path) -> None:
    """Save a scorecard in the format that the path's extension names."""
    export_as(store, path, {".csv": to_csv, ".html": to_html, ".xml": to_junit})
