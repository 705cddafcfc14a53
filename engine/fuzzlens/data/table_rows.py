"""The layout of a table that names image files: its delimiter, its header and its column of files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from fuzzlens.data.cells import Rows, filled, read_rows, title_key, whole_number
from fuzzlens.data.image_index import ImageIndex, Likeness, has_image_suffix, is_number
from fuzzlens.errors import DataError
from fuzzlens.text import join_truncated

# Titles as `title_key` spells them. Those in tuples are in order of preference.
FILE_TITLES = (
    *("path", "paths", "filepath", "filepaths", "imagepath", "imgpath", "file", "filename", "filenames", "fname"),
    *("image", "imagename", "imagefile", "img", "imgname", "photo", "picture", "imageid", "imgid", "id"),
)
LABEL_TITLES = (
    *("label", "labels", "truelabel", "groundtruth", "class", "wnid", "synset", "classname", "labelname"),
    *("classindex", "classid", "labelid", "classidx", "classlabel", "category", "categoryid", "target", "y"),
)
ROW_NUMBER_TITLES = frozenset(("", "no", "no.", "nr", "n", "row", "index", "idx", "unnamed:0"))

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 2000  # the layout is taken from this many rows, if they name any image
_TITLE_ROWS = 20  # how far down a header may be, below a spreadsheet's title and notes
# Ways to cut a line into cells, besides a delimiter:
_AT_SPACES = " "
_AT_LAST_SPACE = "last space"  # for file names with spaces in them
_NOT_AT_ALL = "whole line"


@dataclass(frozen=True)
class Table:
    """A table's rows, all of one length. `header` is empty if there is none, and `files_at` is a column's index."""

    origin: str
    header: list[str]
    rows: Rows
    files_at: int
    doubt: str | None = None  # about the column of files

    def title(self, column: int) -> str:
        """What to call a column in a sentence."""
        if self.header and self.header[column]:
            return f"the column {self.header[column]!r}"
        return f"column {column + 1}"

    @property
    def keys(self) -> list[str]:
        return [title_key(title) for title in self.header]

    @property
    def choices(self) -> list[str]:
        """What to call each column that has anything in it, when choosing it with a flag."""
        columns = [column for column, cells in enumerate(zip(*self.rows, strict=True)) if any(cells)]
        return [self.choice(column) for column in columns]

    def choice(self, column: int) -> str:
        return self.header[column] if self.header and self.header[column] else str(column + 1)


@dataclass(frozen=True)
class _Layout:
    """How some rows are laid out. `score` says how well the column of files names images."""

    header: list[str]
    files_at: int
    score: int
    is_tied: bool


def parse_table(
    text: str, origin: str, index: ImageIndex, file_column: str | None = None, label_column: str | None = None
) -> Table | None:
    """The table in delimited text, JSON or JSON Lines. None if it names none of the images."""
    chosen = {title_key(title) for title in (file_column, label_column) if title and not title.isdecimal()}
    rows = _json_rows(text, origin)
    cut = None
    if rows is None:
        cut = _best_cut(text, index, chosen)
        if cut is None:
            return None
        rows = _cut_rows(text, cut, limit=None)
    layout = _lay_out(rows[:_SAMPLE_ROWS], index, chosen) or _lay_out(rows, index, chosen)
    if layout is None:
        return None
    header = layout.header
    if header:
        rows = [row for row in rows[rows.index(header) :] if row != header]
        header = _beside_row_names(header, rows)

    files_at = layout.files_at
    doubt = None
    if file_column:
        files_at = chosen_column(origin, header, len(rows[0]), file_column)
        if not any(index.find(row[files_at]) for row in rows):
            raise DataError(
                f"The column {file_column!r} of {origin} names none of the images. Choose its column of file names."
            )
    elif layout.is_tied:
        doubt = (
            f"Several columns of {origin} could number the files, and column {files_at + 1} is taken. "
            "If it is another, give that (--file-column)."
        )
    rows = [row for row in rows if row[files_at] and (not row[0].startswith("#") or index.find(row[files_at]))]
    if cut == _AT_SPACES and not header and files_at == 0:
        rows = _with_whole_labels(rows)
    return Table(origin, header, rows, files_at, doubt)


def chosen_column(origin: str, header: list[str], width: int, choice: str) -> int:
    """The index of the column that the user chose by its title, or by its number from 1."""
    keys = [title_key(title) for title in header]
    if title_key(choice) in keys:
        return keys.index(title_key(choice))
    number = whole_number(choice)
    if number and number <= width:
        return number - 1
    if header:
        remedy = f"Its first row has {join_truncated(filled(header), 12)}."
    else:
        remedy = "It has no header, so give the column's number, counted from 1."
    raise DataError(f"{origin} has no column called {choice!r}. {remedy}")


def _json_rows(text: str, origin: str) -> Rows | None:
    """The header and rows of JSON records, of JSON Lines, or of an object with a label for each file."""
    is_named_as_json = origin.lower().endswith((".json", ".jsonl"))
    if not is_named_as_json and not text.lstrip().startswith(("[", "{")):
        return None
    try:
        records = _json_records(text)
    except (ValueError, TypeError, RecursionError):
        if is_named_as_json:
            raise DataError(
                f"{origin} is not a table in valid JSON or JSON Lines. Remove any comment or trailing comma from it, "
                "or read the images without it (--labels-table none)."
            ) from None
        return None
    header = list(dict.fromkeys(key for record in records for key in record))
    return [header, *([_as_cell(record.get(key)) for key in header] for record in records)]


def _json_records(text: str) -> list[dict[str, Any]]:
    try:
        values = json.loads(text)
    except ValueError:
        values = [json.loads(line) for line in text.split("\n") if line.strip()]
    if isinstance(values, dict):
        if any(title_key(key) in FILE_TITLES for key in values):  # JSON Lines with one line
            return [values]
        return [{"file": file, "label": label} for file, label in values.items()]
    return [record for record in values if isinstance(record, dict)]


def _as_cell(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return "" if value is None else str(value).strip()


def _best_cut(text: str, index: ImageIndex, chosen: set[str]) -> str | None:
    """The way to cut lines into cells that lets a column name the most images. None if no way names any."""
    limits = [_SAMPLE_ROWS, None] if text.count("\n") > _SAMPLE_ROWS else [_SAMPLE_ROWS]
    for limit in limits:
        scores = dict(_scored_cuts(text, index, chosen, limit))
        if scores:
            return max(scores, key=scores.__getitem__)
    return None


def _scored_cuts(text: str, index: ImageIndex, chosen: set[str], limit: int | None) -> Iterator[tuple[str, int]]:
    start = "\n".join(text.split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS])
    is_delimited = False
    for cut in (*_DELIMITERS, _AT_SPACES, _AT_LAST_SPACE, _NOT_AT_ALL):
        if cut in _DELIMITERS and cut not in start:
            continue
        if cut not in _DELIMITERS and is_delimited:
            return  # otherwise the 20 in `0;Speed limit 20` could name the file 20.png
        rows = _cut_rows(text, cut, limit)
        if cut != _NOT_AT_ALL:
            # A line that stays whole says nothing for this cut, although `cat;images/1.png` ends like a path.
            rows = [row for row in rows if len(filled(row)) > 1 or _has_empty_cells(row, cut, start)]
        if cut in _DELIMITERS and len(rows) > start.count("\n") / 2 and _titled_header(rows, index, chosen):
            is_delimited = True
        if layout := _lay_out(rows, index, chosen):
            yield cut, layout.score


def _has_empty_cells(row: list[str], cut: str, text: str) -> bool:
    """Whether a row with one cell in it has others that are empty, as `a.png,` does."""
    if cut not in _DELIMITERS:
        return False
    (cell,) = filled(row)
    return not row[0] or f"{cell}{cut}" in text or f'{cell}"{cut}' in text


def _cut_rows(text: str, cut: str, limit: int | None) -> Rows:
    if cut not in (_AT_LAST_SPACE, _NOT_AT_ALL):
        return read_rows(text, cut, limit)
    lines = filled([line.strip().strip('"') for line in text.split("\n")[:limit]])
    if cut == _NOT_AT_ALL:
        return [[line] for line in lines]
    return [[start.strip(), end] for start, _, end in (line.rpartition(" ") for line in lines)]


def _lay_out(rows: Rows, index: ImageIndex, chosen: set[str]) -> _Layout | None:
    """The header and the column of files. A header decides; without one, the column that names the most images."""
    if not rows:
        return None
    header = _titled_header(rows, index, chosen)
    body = rows[rows.index(header) + 1 :] if header else rows
    keys = [title_key(title) for title in _beside_row_names(header, body)]
    scores = {column: _score(cells, index) for column, cells in enumerate(zip(*body, strict=True))}
    candidates = [column for column, score in scores.items() if score and _may_hold_files(keys, column, chosen)]
    if not candidates:
        return None
    # An `id` may be a row's number, so it counts only where no other column does better.
    for title in FILE_TITLES[:-1]:
        if title in keys and keys.index(title) in candidates:
            return _Layout(header, keys.index(title), scores[keys.index(title)], is_tied=False)
    best_score = max(scores[column] for column in candidates)
    best = [column for column in candidates if scores[column] == best_score]
    if "id" in keys and keys.index("id") in best:
        return _Layout(header, keys.index("id"), best_score, is_tied=False)
    is_tied = len(best) > 1 and is_number(body[-1][best[0]])
    return _Layout(header or _untitled_header(rows, best[0], index), best[0], best_score, is_tied)


def _score(cells: tuple[str, ...], index: ImageIndex) -> int:
    """A bare number fits a file called `7.png` by chance, and `007.png` more so, so a real name counts for most."""
    score = 0
    for cell in set(cells):
        match = index.find(cell)
        if match is None:
            continue
        if not is_number(cell):
            score += 3
        else:
            score += 1 if match.likeness == Likeness.LOOSE else 2
    return score


def _may_hold_files(keys: list[str], column: int, chosen: set[str]) -> bool:
    if not keys or keys[column] in chosen:
        return True
    if keys[column] in ROW_NUMBER_TITLES:
        return not any(key in FILE_TITLES for key in keys)
    return keys[column] not in LABEL_TITLES


def _titled_header(rows: Rows, index: ImageIndex, chosen: set[str]) -> list[str]:
    """The row near the top that has known titles. One such title will do only above the first image's row."""
    best: list[str] = []
    best_count = 0
    is_above_images = True
    for row in rows[:_TITLE_ROWS]:
        keys = {title_key(cell) for cell in row}
        count = len(keys & chosen) + sum(not keys.isdisjoint(titles) for titles in (FILE_TITLES, LABEL_TITLES))
        starts_with_file_title = title_key(row[0]) in FILE_TITLES  # as above one-hot columns that are called 0, 1, 2
        if not starts_with_file_title and any(has_image_suffix(cell) or index.find(cell) for cell in row):
            is_above_images = False
        elif count > best_count and (is_above_images or count > 1) and _is_as_wide_as_next(row, rows):
            best = row
            best_count = count
    return best


def _is_as_wide_as_next(row: list[str], rows: Rows) -> bool:
    """Whether a row could be a header by its width: it has several cells, or one beside an untitled first column."""
    return len(filled(row)) > 1 or not row[0] or all(len(filled(other)) == 1 for other in rows[:_TITLE_ROWS])


def _untitled_header(rows: Rows, files_at: int, index: ImageIndex) -> list[str]:
    """A header of unknown words: the fullest row above the first image's that is not the row of a missing image."""
    above = list(takewhile(lambda row: not index.find(row[files_at]), rows[:_TITLE_ROWS]))
    below = [row for row in rows[len(above) :] if row not in above]
    values = [set(cells) for cells in zip(*below, strict=True)]
    candidates = []
    for row in above:
        repeats_a_value = any(cell and cell in seen for cell, seen in zip(row, values, strict=False))
        looks_like_file = has_image_suffix(row[files_at]) or is_number(row[files_at])
        if row[files_at] and not repeats_a_value and not looks_like_file:
            candidates.append(row)
    return max(candidates, key=lambda row: len(filled(row)), default=[])


def _beside_row_names(header: list[str], body: Rows) -> list[str]:
    """The header moved one column on, if the rows start with numbers that it has no title for, as R writes them."""
    width = len(filled(header))
    if width < 2 or width == len(header) or not all(header[:width]) or len(body) < 2:
        return header
    are_numbered = all(row[0] == str(number) for number, row in enumerate(body, start=1))
    if are_numbered and all(len(filled(row)) == width + 1 for row in body):
        return ["", *header[:-1]]
    return header


def _with_whole_labels(rows: Rows) -> Rows:
    """Rows that were cut at every space, with labels such as `Boeing 707` put together if the rows' lengths differ."""
    if len({len(filled(row)) for row in rows}) == 1:
        return rows
    return [[row[0], " ".join(filled(row[1:]))] for row in rows]
