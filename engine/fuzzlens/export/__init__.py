"""Results as files: findings as arrays, PNGs, a table or a report; weights; a study's rows."""

from fuzzlens.export.destination import saving
from fuzzlens.export.files import export, export_as, export_product, export_rows
from fuzzlens.export.findings import FORMATS, Track, export_bytes, png_name, to_arrays, write
from fuzzlens.export.report import report
from fuzzlens.export.tables import COLUMNS, rows_to_csv, table_row

__all__ = [
    "COLUMNS",
    "FORMATS",
    "Track",
    "export",
    "export_as",
    "export_bytes",
    "export_product",
    "export_rows",
    "png_name",
    "report",
    "rows_to_csv",
    "saving",
    "table_row",
    "to_arrays",
    "write",
]
