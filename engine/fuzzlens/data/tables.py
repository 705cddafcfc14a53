"""Label tables: the CSV or text files that give a label for each image file.

A table's header says which columns hold the files and the labels. Where there is no header, or its words are unknown,
the file column is the one that names the most images, and the label column is the only other one.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath

from fuzzlens.data.cells import Rows, filled, normalise_name, read_rows, whole_number

# These are part of this module's public interface.
from fuzzlens.data.class_names import MAX_NAMES_BYTES as MAX_NAMES_BYTES
from fuzzlens.data.class_names import names_from as names_from
from fuzzlens.data.class_names import parse_class_names as parse_class_names
from fuzzlens.data.class_names import read_class_names as read_class_names
from fuzzlens.errors import DataError
from fuzzlens.text import decode, join_truncated

MAX_TABLE_BYTES = 64 * 2**20

# Each of these three is in order of preference.
_DELIMITERS = ",;\t| "
_FILE_TITLES = (
    *("path", "file path", "filepath", "image path", "file", "file name", "filename", "fname"),
    *("image", "image name", "image file", "img", "photo", "picture", "image id", "imageid", "id"),
)
_LABEL_TITLES = (
    *("label", "labels", "true label", "ground truth", "class", "wnid", "synset", "class name", "label name"),
    *("class index", "class id", "label id", "category", "target", "y"),
)
_SAMPLE_ROWS = 2000  # how many rows are looked at to choose the delimiter and the file column
_TITLE_ROWS = 20  # how far down a header may be, below a spreadsheet's title and notes


@dataclass(frozen=True)
class LabelTable:
    """What a table says about a set of image files."""

    labels: dict[str, str]  # by file
    strays: list[str]  # the files that it names and that are not there


def read_labels(
    content: bytes,
    origin: str,
    images: Sequence[str],
    *,
    file_column: str | None = None,
    label_column: str | None = None,
) -> LabelTable | None:
    """The labels that a table gives to `images`, which are relative paths. None if it names none of them.

    Args:
        origin: the table's name, for messages.
        file_column, label_column: the titles of the columns to use, where the user has chosen them.
    """
    if len(content) > MAX_TABLE_BYTES:
        raise DataError(f"{origin} is over the limit of 64 MB for a labels table. Give a sample of it.")
    text = decode(content)
    index = _ImageIndex(images)
    sample = _read_sample(text, index)
    if sample is None:
        return None
    files_at = _chosen_file_column(origin, sample, file_column) if file_column else _find_file_column(sample)

    rows = [row for row in read_rows(text, sample.delimiter) if files_at < len(row) and row[files_at]]
    header, body = _split_header(rows, files_at, index, chosen_title=file_column or label_column)
    if label_column:
        labels_at = _chosen_column(origin, header, label_column)
    else:
        found_rows = [row for row in body if index.find(row[files_at])]
        labels_at = _find_label_column(origin, header, found_rows, files_at)
    return _collect(origin, [(row[files_at], row[labels_at]) for row in body], index)


class _ImageIndex:
    """Finds the file that a cell means: by its path, the end of its path, or either without the extension."""

    def __init__(self, images: Sequence[str]) -> None:
        self._by_path = {_comparable(image): image for image in images}
        self._by_ending: dict[str, list[str]] = {}
        for path, image in self._by_path.items():
            for ending in _endings(path):
                without_extension = ending.removesuffix(PurePosixPath(ending).suffix)
                for spelling in {ending, without_extension}:
                    self._by_ending.setdefault(spelling, []).append(image)

    def find(self, cell: str) -> list[str]:
        """The images that fit the longest ending of the path in `cell`: none, one, or several if it is ambiguous."""
        for ending in _endings(_comparable(cell)):
            if ending in self._by_path:
                return [self._by_path[ending]]
            if ending in self._by_ending:
                return self._by_ending[ending]
        return []


def _comparable(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/")


def _endings(path: str) -> Iterator[str]:
    """For `a/b/c.png`: itself, `b/c.png` and `c.png`."""
    parts = path.split("/")
    for start in range(len(parts)):
        yield "/".join(parts[start:])


@dataclass(frozen=True)
class _Sample:
    """The first rows of a table. `scores` says how well each column names images, and omits those that name none."""

    delimiter: str
    rows: Rows
    scores: Counter[int]


def _read_sample(text: str, index: _ImageIndex) -> _Sample | None:
    """The first rows, split at the delimiter that lets a column name the most images. None if no delimiter does."""
    # A line that a delimiter leaves whole says nothing for it, although `cat;images/1.png` ends like a path.
    whole_lines = {line.replace('"', "").strip(" ") for line in text.split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS]}
    samples = []
    for delimiter in _DELIMITERS:
        rows = read_rows(text, delimiter, _SAMPLE_ROWS)
        scores = Counter[int]()
        for column, cells in enumerate(zip(*rows, strict=True)):
            for cell in set(cells):
                if cell and index.find(cell) and cell.replace('"', "") not in whole_lines:
                    # A bare number fits a file called `7.png` by chance, so a real name counts for more.
                    scores[column] += 1 if cell.isdecimal() else 2
        if scores:
            samples.append(_Sample(delimiter, rows, scores))
    return max(samples, key=lambda sample: max(sample.scores.values()), default=None)


def _find_file_column(sample: _Sample) -> int:
    """The column that the header calls the file, unless another names more images; never the one it calls the label."""
    titles = [normalise_name(cell) for cell in _first_row_with(sample.rows, _FILE_TITLES)]
    label_columns = {column for column, title in enumerate(titles) if title in _LABEL_TITLES}
    candidates = [column for column in sample.scores if column not in label_columns] or list(sample.scores)
    best_score = max(sample.scores[column] for column in candidates)
    best = [column for column in candidates if sample.scores[column] == best_score]
    for title in _FILE_TITLES:
        if title in titles and titles.index(title) in best:
            return titles.index(title)
    return best[0]


def _chosen_file_column(origin: str, sample: _Sample, title: str) -> int:
    header = _first_row_with(sample.rows, (normalise_name(title),)) or sample.rows[0]
    column = _chosen_column(origin, header, title)
    if column not in sample.scores:
        raise DataError(f"The column {title!r} of {origin} names none of the images. Choose its column of file names.")
    return column


def _first_row_with(rows: Rows, titles: Sequence[str]) -> list[str]:
    """The first row near the top that has several cells, one of them among `titles`. Empty if there is none."""
    for row in rows[:_TITLE_ROWS]:
        if len(filled(row)) > 1 and any(normalise_name(cell) in titles for cell in row):
            return row
    return []


def _chosen_column(origin: str, header: list[str], title: str) -> int:
    for column, cell in enumerate(header):
        if normalise_name(cell) == normalise_name(title):
            return column
    remedy = f"Its first row has {join_truncated(filled(header))}." if header else "Add a header that names it."
    raise DataError(f"{origin} has no column called {title!r}. {remedy}")


def _split_header(rows: Rows, files_at: int, index: _ImageIndex, chosen_title: str | None) -> tuple[list[str], Rows]:
    """The header, which is empty if there is none, and the rows below it, less any repeats of it.

    Of the rows above the first image's, it is the last that has the expected titles, or else the last that could be.
    """
    above_images = list(takewhile(lambda row: not index.find(row[files_at]), rows))
    candidates = [row for row in above_images if _has_expected_titles(row, files_at, chosen_title)]
    if not candidates:
        # With a dot, it is the row of a missing image, such as `0.png`.
        candidates = [row for row in above_images if "." not in row[files_at]]
    if not candidates:
        return [], rows
    header = candidates[-1]
    return header, [row for row in rows[rows.index(header) :] if row != header]


def _has_expected_titles(row: list[str], files_at: int, chosen_title: str | None) -> bool:
    """Whether a row has the title that the user chose or, with none chosen, usual titles for the file and the label."""
    titles = [normalise_name(cell) for cell in row]
    if chosen_title:
        return normalise_name(chosen_title) in titles
    return titles[files_at] in _FILE_TITLES and any(title in _LABEL_TITLES for title in titles)


def _find_label_column(origin: str, header: list[str], rows: Rows, files_at: int) -> int:
    """The column that the header calls the label, or else the only other one that has anything in `rows`."""
    others = [column for column, cells in enumerate(zip(*rows, strict=True)) if column != files_at and any(cells)]
    if not others:
        raise DataError(f"{origin} names the images, but has no labels for them. Fill them in, or remove the table.")
    by_title = {normalise_name(cell): column for column, cell in enumerate(header) if column in others}
    for title in _LABEL_TITLES:
        if title in by_title:
            return by_title[title]
    if len(others) == 1:
        return others[0]
    if header:
        remedy = f"Of its columns ({join_truncated(filled(header))}), call that one 'label'."
    else:
        remedy = "Add a header that calls that one 'label'."
    raise DataError(f"Cannot tell which column of {origin} holds the labels. {remedy}")


def _collect(origin: str, pairs: list[tuple[str, str]], index: _ImageIndex) -> LabelTable:
    """The table made of these (file, label) cells. An image with an empty label stays unlabelled."""
    labels: dict[str, str] = {}
    strays = []
    for file, label in pairs:
        images = index.find(file)
        if len(images) > 1:
            raise DataError(
                f"{file!r} in {origin} could be {join_truncated(images)}. "
                "Give each file's path from the table's folder."
            )
        if not images:
            strays.append(file)
        elif label:
            label = _without_decimals(label)
            earlier = labels.setdefault(images[0], label)
            if normalise_name(earlier) != normalise_name(label):
                raise DataError(f"{origin} calls {file} both {earlier!r} and {label!r}. Keep one row for it.")
    return LabelTable(labels, strays)


def _without_decimals(label: str) -> str:
    """`7` for `7.0` or `007`. Any label that is no whole number stays as it is."""
    number = whole_number(label)
    return label if number is None else str(number)
