"""Delimited text as rows of cells, and reading a cell as a name or as a number."""

import io
import re
from collections.abc import Sequence

from fuzzlens.text import normalise_name

Rows = list[list[str]]

_QUOTED = re.compile(r'"[^"]*"')
_DELIMITERS = "\t;,|"  # the comma comes after those that a file with decimal commas has
_SAMPLE_CHARACTERS = 2**16
_PADDING_CELLS = 2**22  # how many empty cells a ragged table may be given


def delimiter_of(text: str) -> str | None:
    """The delimiter that most lines have outside quotes. None if there is none, as when spaces part the columns."""
    lines = [line for line in _QUOTED.sub('""', text[:_SAMPLE_CHARACTERS]).split("\n") if line.strip()]
    counts = {delimiter: sum(delimiter in line for line in lines) for delimiter in _DELIMITERS}
    delimiter = max(counts, key=counts.__getitem__)
    return delimiter if counts[delimiter] >= max(1, len(lines) / 2) else None


def read_rows(text: str, delimiter: str, max_columns: int = 2**15) -> Rows:
    """The rows of a table, without the empty ones. Cells are stripped, and stay text.

    Headers and titles are rows like any other. Short rows are padded, and a row that is far too long is left out.
    """
    import pandas as pd  # slow to import, and most data has no table

    # pandas takes a table's width from its first row, which may be a title. So an empty row goes before it.
    width = min(max_columns, _width(text, delimiter))
    empty_row = delimiter.join(['""'] * width)

    def parse(body: str) -> Rows:
        table = pd.read_csv(
            io.StringIO(f"{empty_row}\n{body}"),
            sep=delimiter,
            header=None,
            dtype=object,
            na_filter=False,  # "None" and "NA" can be labels
            skipinitialspace=True,
            skip_blank_lines=False,
            on_bad_lines="skip",
        )
        return table.to_numpy().tolist()

    text = text.replace("\0", "")  # padding, at which pandas would cut a cell short
    try:
        rows = parse(text)
    except pd.errors.ParserError:
        rows = parse(f'{text}"')  # a quote that is never closed runs to the end of the text
    stripped = ([cell.strip() for cell in row] for row in rows)
    return [row for row in stripped if any(row)]


def _width(text: str, delimiter: str) -> int:
    """Enough columns for the longest row, unless one freak row would then fill the memory with padding."""
    lines = text.split("\n")
    joined_lines = _QUOTED.sub("", text).split("\n")  # a quoted cell can span lines
    longest = 1 + max(line.count(delimiter) for line in (*lines, *joined_lines))
    cells = sum(line.count(delimiter) + 1 for line in lines)
    return min(longest, (cells + _PADDING_CELLS) // len(lines))


def filled(row: list[str]) -> list[str]:
    """The cells of a row that are not empty."""
    return [cell for cell in row if cell]


def title_key(title: str) -> str:
    """A column's title in one spelling, so that `ClassId`, `class_id` and `#CLASS-ID` are all `classid`."""
    return normalise_name(title).replace(" ", "").removeprefix("#")


def whole_number(text: str) -> int | None:
    """The number in `3` or `003`, or in the `3.0` or `3.000e+00` that a program makes of it. None for other text."""
    text = text.strip()
    if found := re.fullmatch(r"\+?(\d{1,9})(?:[.,]0{1,2})?", text):
        return int(found[1])
    if re.fullmatch(r"\d(\.\d+)?[eE]\+0[0-8]", text) and float(text).is_integer():  # as NumPy and Excel write
        return int(float(text))
    return None


def group_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two lists of labels put the same items together, whatever they call each group."""
    pairs = set(zip(first, second, strict=True))
    return len(pairs) == len(set(first)) == len(set(second))
