"""Which columns of a table hold the labels and the split."""

import re
from dataclasses import dataclass, field

from fuzzlens.data import splits
from fuzzlens.data.cells import Rows, filled, group_alike, read_rows, title_key, whole_number
from fuzzlens.data.table_rows import FILE_TITLES, LABEL_TITLES, ROW_NUMBER_TITLES, Table, chosen_column
from fuzzlens.errors import DataError
from fuzzlens.text import join_truncated, shell_word

_SPLIT_TITLES = ("split", "subset", "set", "dataset", "partition", "usage", "phase")
# The titles of yes-or-no columns, with the split that no and that yes stand for.
_SPLIT_FLAGS = {"isvalid": ("train", "val"), "istrain": ("test", "train"), "istest": ("train", "test")}
_NEVER_LABELS = frozenset(
    (
        *(*ROW_NUMBER_TITLES, *FILE_TITLES, *_SPLIT_TITLES, *_SPLIT_FLAGS, "fold", "kfold", "x", "y", "width"),
        *("height", "note", "notes", "comment", "comments", "caption", "text", "url", "date", "prediction", "pred"),
    )
)
_TITLES_THAT_MAY_BE_CLASSES = ("target", "y")
_NO_COLUMN = -1
_YES = frozenset(("1", "1.0", "1,0", "true"))
_NO = frozenset(("0", "0.0", "0,0", "false", ""))
_WORDNET_ID = re.compile(r"n\d{8}")
_WORDNET_ID_WITH_BOXES = re.compile(r"(n\d{8})( \d+){4}( \1( \d+){4})*")  # as in ImageNet's LOC_val_solution.csv
_FRACTION = re.compile(r"[-+]?\d*[.,]\d{3,}(e[-+]?\d+)?")


class NoLabelsError(DataError):
    """A table names images, and has no labels for them."""


@dataclass(frozen=True)
class LabelColumn:
    """A label for each row, which is empty where the row has none.

    Attributes:
        description: where they came from, as in `the column 'breed'`.
        several: the labels of each row that has more than one, by the row's index.
    """

    labels: list[str]
    description: str
    doubt: str | None = None
    several: dict[int, list[str]] = field(default_factory=dict)


def split_of_rows(table: Table) -> list[str] | None:
    """The split of each row, as the table spells it. None if it has no column for that."""
    for column, key in enumerate(table.keys):
        cells = [row[column] for row in table.rows]
        if key == "split" or (key in _SPLIT_TITLES and any(splits.meaning(cell) for cell in set(cells))):
            return cells
        if key in _SPLIT_FLAGS:
            if_no, if_yes = _SPLIT_FLAGS[key]
            return [if_yes if cell.lower() in _YES else if_no for cell in cells]
    return None


def find_labels(table: Table, rows: Rows, choice: str | None) -> LabelColumn:
    """The labels in some rows of a table: in the chosen column, the one with a label's title, or the only one left."""
    if choice:
        return _from_column(table, rows, chosen_column(table.origin, table.header, len(rows[0]), choice))
    others = [column for column in range(len(rows[0])) if column != table.files_at]
    titled = _titled_columns(table)
    if not titled or table.keys[titled[0]] in _TITLES_THAT_MAY_BE_CLASSES:
        one_hot = _from_one_hot(table, rows, others, must_be_exact=bool(titled))
        if one_hot:
            return one_hot

    possible = [column for column in others if _may_hold_labels(table, rows, column)]
    if titled:
        return _from_titled_column(table, rows, titled, possible)
    wordnet_columns = [column for column in possible if all(_WORDNET_ID.fullmatch(row[column]) for row in rows)]
    if len(wordnet_columns) == 1:
        return _from_column(table, rows, wordnet_columns[0])
    if len(possible) > 1:
        raise _which_column(table, possible)
    if not possible:
        raise _no_labels(table)
    column = possible[0]
    doubt = None
    if table.header and all(whole_number(cell) is not None for cell in filled([row[column] for row in rows])):
        doubt = (
            f"No column of {table.origin} is called label, so the numbers in {table.title(column)} are taken for "
            f"labels. If they are, say so ({_flag(table, column)}); if not, add --labels-table none."
        )
    return _from_column(table, rows, column, doubt)


def labels_in_order(text: str, origin: str, choice: str | None) -> tuple[list[str], str]:
    """The labels of a table that has a row for each image of an array, and which column they came from."""
    first_line = text.lstrip().partition("\n")[0]
    rows = read_rows(text, max(",;\t", key=first_line.count))
    if not rows:
        raise DataError(f"{origin} is empty. Give a file with a label on each line.")
    titles = {*LABEL_TITLES, title_key(choice)} if choice and not choice.isdecimal() else {*LABEL_TITLES}
    has_header = any(title_key(cell) in titles for cell in rows[0])
    table = Table(origin, rows[0], rows[1:], _NO_COLUMN) if has_header else Table(origin, [], rows, _NO_COLUMN)
    column = find_labels(table, table.rows or [[""] * len(rows[0])], choice)
    return column.labels, column.description


def _titled_columns(table: Table) -> list[int]:
    """The columns with a label's title, the likeliest first. Beside an `x`, a `y` is a coordinate."""
    keys = table.keys
    titles = [title for title in LABEL_TITLES if title in keys and not (title == "y" and "x" in keys)]
    return [keys.index(title) for title in titles if keys.index(title) != table.files_at]


def _may_hold_labels(table: Table, rows: Rows, column: int) -> bool:
    if table.header and table.keys[column] in _NEVER_LABELS:
        return False
    cells = set(filled([row[column] for row in rows]))
    return bool(cells) and not any(_FRACTION.fullmatch(cell) and whole_number(cell) is None for cell in cells)


def _from_titled_column(table: Table, rows: Rows, titled: list[int], possible: list[int]) -> LabelColumn:
    with_labels = [column for column in titled if any(row[column] for row in rows)]
    if not with_labels:
        raise _no_labels(table)
    column, *rivals = with_labels
    labels = [row[column] for row in rows]
    if table.keys[column] == "y":
        rivals = possible
    differing = [rival for rival in rivals if not group_alike(labels, [row[rival] for row in rows])]
    doubt = None
    if differing:
        doubt = (
            f"The labels are taken from {table.title(column)} of {table.origin}, but {table.title(differing[0])} "
            f"may hold them, and differs. Say which it is, as in {_flag(table, differing[0])}."
        )
    return _from_column(table, rows, column, doubt)


def _from_column(table: Table, rows: Rows, column: int, doubt: str | None = None) -> LabelColumn:
    labels = [_tidy_label(row[column]) for row in rows]
    if not any(labels):
        raise _no_labels(table)
    return LabelColumn(labels, table.title(column), doubt)


def _tidy_label(label: str) -> str:
    """`7` for `7.0` or `007`, and a WordNet id without its boxes. Any other label stays as it is."""
    if with_boxes := _WORDNET_ID_WITH_BOXES.fullmatch(label):
        return with_boxes[1]
    number = whole_number(label)
    return label if number is None else str(number)


def _from_one_hot(table: Table, rows: Rows, others: list[int], must_be_exact: bool) -> LabelColumn | None:
    """The labels of a table with a column of 0 and 1 for each class. None if it is not of that kind."""
    if not table.header:
        return None
    classes = [column for column in others if _is_class_column(table, rows, column)]
    if len(classes) < 2:
        return None
    marked = [[table.header[column] for column in classes if row[column].lower() in _YES] for row in rows]
    counts = [len(names) for names in marked if names]
    has_other_columns = any(column not in classes and _may_hold_labels(table, rows, column) for column in others)
    if must_be_exact or has_other_columns:
        # Beside other columns, these are more likely to be attributes, unless every row has exactly one.
        is_one_hot = counts.count(1) == len(rows)
    else:
        is_one_hot = bool(counts) and counts.count(1) >= len(counts) / 2
    if not is_one_hot:
        return None
    titles = join_truncated([table.header[column] for column in classes], 3)
    return LabelColumn(
        labels=[names[0] if len(names) == 1 else "" for names in marked],
        description=f"one column for each class ({titles})",
        several={row: names for row, names in enumerate(marked) if len(names) > 1},
    )


def _is_class_column(table: Table, rows: Rows, column: int) -> bool:
    if table.keys[column] in ("", "fold", "kfold", *_SPLIT_FLAGS):
        return False
    values = {row[column].lower() for row in rows}
    return values != {""} and values <= _YES | _NO


def _flag(table: Table, column: int) -> str:
    return f"--label-column {shell_word(table.choice(column))}"


def _no_labels(table: Table) -> NoLabelsError:
    return NoLabelsError(f"{table.origin} names the images, but has no labels for them.")


def _which_column(table: Table, possible: list[int]) -> DataError:
    columns = join_truncated([table.choice(column) for column in possible], 12)
    return DataError(
        f"Cannot tell which column of {table.origin} holds the labels. Of its columns {columns}, "
        f"choose one, as in {_flag(table, possible[0])}."
    )
