"""Delimited text as rows of cells, and reading a cell as a name or as a number."""

import io
import re
import unicodedata

Rows = list[list[str]]

_MAX_CELLS = 2**26


def read_rows(text: str, delimiter: str, limit: int | None = None) -> Rows:
    """The rows of a table, or its first `limit`, without the empty ones. Cells are stripped, and stay text.

    Every row is padded to the same length. Headers and titles are rows like any other.
    """
    import pandas as pd  # slow to import, and most data has no table

    # pandas takes a table's width from its first line, which may be a title. So it gets a header of column numbers.
    columns = range(_width(text, delimiter, limit))
    header = delimiter.join(map(str, columns))

    def parse(body: str) -> Rows:
        table = pd.read_csv(
            io.StringIO(f"{header}\n{body}"),
            sep=delimiter,
            usecols=columns,
            index_col=False,
            nrows=limit,
            dtype=object,
            na_filter=False,  # "None" and "NA" can be labels
            skipinitialspace=True,
            skip_blank_lines=False,
        )
        return table.to_numpy().tolist()

    text = text.replace("\0", "")  # padding, at which pandas would cut a cell short
    try:
        rows = parse(text)
    except pd.errors.ParserError:
        rows = parse(f'{text}"')  # a quote that is never closed runs to the end of the text
    stripped = ([cell.strip() for cell in row] for row in rows)
    return [row for row in stripped if any(row)]


def _width(text: str, delimiter: str, limit: int | None) -> int:
    """Enough columns for the longest line, unless one freak line would then fill the memory with padding."""
    lines = text.split("\n")[:limit]
    longest = 1 + max(line.count(delimiter) for line in lines)
    return min(longest, max(2, _MAX_CELLS // len(lines)))


def filled(row: list[str]) -> list[str]:
    """The cells of a row that are not empty."""
    return [cell for cell in row if cell]


def normalise_name(text: str) -> str:
    """What stays of a name when case, accents' encoding and separators are ignored."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"[\s_-]+", " ", folded).strip()


def whole_number(text: str) -> int | None:
    """The number in `3`, `003`, or the `3.0` that a spreadsheet makes of it. None for any other text."""
    found = re.fullmatch(r"\+?(\d{1,9})(?:[.,]0{1,2})?", text.strip())
    return int(found[1]) if found else None
