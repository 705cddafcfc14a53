"""Label tables: the CSV, text or JSON files that give a label for each image file, or that list a split's files."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fuzzlens.data import splits
from fuzzlens.data.image_index import ImageIndex, Likeness, Match, is_number, path_parts, splits_in
from fuzzlens.data.table_columns import LabelColumn, find_labels, split_of_rows
from fuzzlens.data.table_rows import Table, parse_table
from fuzzlens.errors import DataError
from fuzzlens.settings.data_options import NO_OPTIONS, ReadOptions
from fuzzlens.text import decode, join_truncated, normalise_name, plural

MAX_TABLE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class LabelTable:
    """What a table says about a set of image files.

    Attributes:
        labels: the label of each image that it gives one.
        strays: the files that it names and that are not there.
        images: every image that it names, with a label or without.
        problem: why it gives no labels, if it gives none.
        several: the labels of each image that has more than one.
        splits: the values of its split column, if it has one.
        split: the one of them whose rows were kept.
        names_by_number: whether it names its images by bare numbers, as a table of class names seems to.
        account: sentences that say how it was read.
        doubts: warnings about that.
    """

    labels: dict[str, str]
    strays: list[str]
    origin: str = ""
    images: list[str] = field(default_factory=list)
    problem: DataError | None = None
    several: dict[str, list[str]] = field(default_factory=dict)
    splits: list[str] = field(default_factory=list)
    split: str | None = None
    names_by_number: bool = False
    account: str = ""
    doubts: list[str] = field(default_factory=list)


def read_labels(
    content: bytes,
    origin: str,
    images: Sequence[str],
    *,
    file_column: str | None = None,
    label_column: str | None = None,
) -> LabelTable | None:
    """The labels that a table gives to `images`, which are relative paths. None if it names none, or only lists them.

    Args:
        origin: the table's name, for messages.
        file_column, label_column: the titles of the columns to use, where the user has chosen them.
    """
    options = ReadOptions(file_column=file_column, label_column=label_column)
    index = ImageIndex(images)
    table = open_table(content, origin, index, options)
    if table is None or len(table.rows[0]) == 1:
        return None
    found = read_table(table, index, options)
    if found and found.problem:
        raise found.problem
    return found


def open_table(content: bytes, origin: str, index: ImageIndex, options: ReadOptions = NO_OPTIONS) -> Table | None:
    """The rows of a file, if it is a table that names any of the images."""
    if len(content) > MAX_TABLE_BYTES:
        raise DataError(f"{origin} is over the limit of 64 MB for a labels table. Give a sample of it.")
    return parse_table(decode(content), origin, index, options.file_column, options.label_column)


def read_table(
    table: Table,
    index: ImageIndex,
    options: ReadOptions,
    *,
    wanted: Sequence[str] | None = None,
    own_split: str | None = None,
) -> LabelTable | None:
    """What a table says about the images, in the rows of the chosen split. None if it names none of them.

    Args:
        wanted: the images of the chosen split's folder, if it has one. Rows for other images are passed over.
        own_split: the split that the whole table is about, which tells `train/1.png` from `test/1.png`.
    """
    row_splits = split_of_rows(table) or [""] * len(table.rows)
    split_names = sorted(set(row_splits) - {""})
    kept_splits = splits.matching(options.split, split_names) if options.split else []
    entries = [
        _Entry(row, row[table.files_at], index.find(row[table.files_at]), row_split or own_split)
        for row, row_split in zip(table.rows, row_splits, strict=True)
        if not kept_splits or row_split in kept_splits
    ]
    found, strays = _locate(table.origin, entries)
    if wanted is not None:
        wanted_images = set(wanted)
        found = [(image, entry) for image, entry in found if image in wanted_images]
    if not found:
        return None

    about = LabelTable(
        labels={},
        strays=[file for file in strays if not _is_of_other_split(file, options.split)],
        origin=table.origin,
        images=sorted({image for image, _ in found}),
        splits=split_names,
        split=" and ".join(kept_splits) or None,
        names_by_number=all(is_number(entry.file) for _, entry in found),
        doubts=[table.doubt] if table.doubt else [],
    )
    try:
        column = find_labels(table, [entry.row for _, entry in found], options.label_column)
    except DataError as problem:
        return replace(about, problem=problem)
    return replace(
        about,
        labels=_collect(table.origin, found, column),
        several={found[row][0]: names for row, names in column.several.items()},
        account=_account(table, column, found),
        doubts=[*about.doubts, column.doubt] if column.doubt else about.doubts,
    )


@dataclass(frozen=True)
class _Entry:
    """A row of a table, with the images that its file could be and the split that it belongs to."""

    row: list[str]
    file: str
    match: Match | None
    split: str | None


_Found = list[tuple[str, _Entry]]  # each row that names an image, after that image


def _locate(origin: str, entries: list[_Entry]) -> tuple[_Found, list[str]]:
    """The rows that name an image, and the files of those that do not. Full paths decide.

    A row whose folders differ from the image's counts only if no row's folders agree, as when the data was moved.
    Of several rows that fit one image, only those that fit best count.
    """
    paths_agree = any(entry.match and entry.match.is_whole and entry.match.depth > 1 for entry in entries)
    fitting = []
    strays = []
    best_fits: dict[str, tuple[bool, int, bool]] = {}
    for entry in entries:
        match = entry.match
        if match is None or (paths_agree and not match.is_whole):
            strays.append(entry.file)
            continue
        image = _one_image(origin, entry, match)
        agrees_throughout = match.depth == len(path_parts(entry.file))
        fit = (agrees_throughout, 0 if agrees_throughout else match.depth, match.likeness != Likeness.LOOSE)
        best_fits[image] = max(fit, best_fits.get(image, fit))
        fitting.append((image, entry, fit))
    strays += [entry.file for image, entry, fit in fitting if fit < best_fits[image]]
    return [(image, entry) for image, entry, fit in fitting if fit == best_fits[image]], strays


def _one_image(origin: str, entry: _Entry, match: Match) -> str:
    """Of the images that fit a row, the one in the row's split, or at that very path from the table or from the top."""
    images = match.images
    if len(images) > 1 and entry.split:
        images = [image for image in images if splits.matching(entry.split, image.split("/")[:-1])] or images
    if len(images) == 1:
        return images[0]
    folders = path_parts(entry.file)[:-1]
    for start in (path_parts(posixpath.dirname(origin)), []):
        there = [image for image in images if path_parts(image)[:-1] == [*start, *folders]]
        if len(there) == 1:
            return there[0]
    raise DataError(
        f"{entry.file!r} in {origin} could be {join_truncated(images)}. Give the images' own folder as the data and "
        "the table apart (--labels-table), or write each file's whole path in the table."
    )


def _is_of_other_split(file: str, split: str | None) -> bool:
    named = splits_in(path_parts(file)[:-1])
    return bool(split and named and splits.meaning(split) not in named)


def _collect(origin: str, found: _Found, column: LabelColumn) -> dict[str, str]:
    """Each image's label. An image whose label is empty stays unlabelled."""
    labels: dict[str, str] = {}
    for (image, entry), label in zip(found, column.labels, strict=True):
        if not label:
            continue
        earlier = labels.setdefault(image, label)
        if normalise_name(earlier) != normalise_name(label):
            raise DataError(f"{origin} calls {entry.file} both {earlier!r} and {label!r}. Keep one row for it.")
    return labels


def _account(table: Table, column: LabelColumn, found: _Found) -> str:
    text = f"The labels come from {column.description} of {table.origin}, and the files from "
    text += f"{table.title(table.files_at)}."
    inexact = [
        (image, entry.file)
        for image, entry in found
        if entry.match and (entry.match.likeness == Likeness.LOOSE or not entry.match.is_whole)
    ]
    if inexact:
        image, file = inexact[0]
        text += f" In {plural(len(inexact), 'row')} the file is spelt otherwise, as {file} is for {image}."
    return text
