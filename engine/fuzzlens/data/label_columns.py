"""Which of a table's columns hold the labels, and the label that they give each row."""

import ast
import re
from dataclasses import dataclass, field

from fuzzlens.data.cells import delimiter_of, filled, group_alike, read_rows, title_key, whole_number
from fuzzlens.data.tables import (
    FILE_TITLES,
    LABEL_TITLES,
    ROW_NUMBER_TITLES,
    SPLIT_FLAGS,
    SPLIT_TITLES,
    WITHOUT_TABLE,
    MisfitError,
    NoLabelsError,
    TableFile,
    yes_or_no,
)
from fuzzlens.errors import DataError
from fuzzlens.messages import Fix, Message
from fuzzlens.text import decode, join_truncated

_NEVER_CLASSES = ("", "fold", "kfold", *SPLIT_FLAGS)
_NEVER_LABELS = (
    *(*_NEVER_CLASSES, *ROW_NUMBER_TITLES, *FILE_TITLES, *SPLIT_TITLES, "x", "y", "width", "height"),
    *("note", "notes", "comment", "comments", "remarks", "caption", "text", "url", "date", "prediction", "pred"),
)
_WORDNET_ID = re.compile(r"(n\d{8})(?:(?: \d+){4}(?: \1)?)*")  # LOC_val_solution.csv adds the object's boxes
_NESTED = re.compile(r"""\{\s*["']|\[\s*[\[{"'\d]""")  # how a JSON or Python object or list starts
_ABOUT_LABELS = re.compile(r"annot|label|class|choice|result|attributes")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d{3,}(e[-+]?\d+)?")


@dataclass(frozen=True)
class LabelColumn:
    """A label for each row, which is empty where the row has none.

    Attributes:
        places: the indices of the columns that they came from.
        description: where they came from, as in `the column 'breed'`.
        doubt: a warning about that, if there is one.
        several: the labels of each row that has more than one, by the row's index.
    """

    labels: list[str]
    places: list[int]
    description: str
    doubt: str = ""
    several: dict[int, list[str]] = field(default_factory=dict)


def find_labels(table: TableFile, files_at: int | None, choice: str | None) -> LabelColumn:
    """The labels in the chosen column, one with a label's title, a column for each class, or the only column left."""
    if choice:
        return _from_column(table, table.chosen(choice, "label_column"))
    keys = table.keys
    others = [column for column in table.columns if column != files_at]
    possible = [column for column in others if _may_hold_labels(table, column)]
    titles = [title for title in LABEL_TITLES if title in keys and not (title == "y" and "x" in keys)]
    could_be_classes = set(titles) <= {"target", "y"}
    if could_be_classes and (one_hot := _from_one_hot(table, others, possible, must_be_exact=bool(titles))):
        return one_hot
    if titles:
        return _from_titled(table, [keys.index(title) for title in titles if keys.index(title) in others], possible)

    nested = [column for column in possible if table.header and any(map(is_nested, table.cells(column)))]
    if len(possible) > 1 and any(_ABOUT_LABELS.search(keys[column]) for column in nested):
        raise nested_error(table.origin)
    # Tiny ImageNet has no header, and a box beside each WordNet id.
    possible = [column for column in possible if all(map(_WORDNET_ID.fullmatch, table.cells(column)))] or possible
    if not possible:
        raise _no_labels(table)
    if len(possible) > 1:
        one_hot_rule = Fix("if each is a class, give every row a single 1 among 0s")
        raise table.which_column(possible, "labels", "label_column", one_hot_rule)
    (column,) = possible
    if not table.header or None in map(whole_number, set(filled(table.cells(column)))):
        return _from_column(table, column)
    doubt = f"The numbers in {table.title(column)} of {table.origin} are taken for labels, as no column is called so."
    return _from_column(table, column, doubt, Fix("confirm that", "label_column", table.choice(column)), WITHOUT_TABLE)


def labels_in_order(content: bytes, origin: str, choice: str | None) -> LabelColumn:
    """The labels of a table that has a row for each image of an array."""
    text = decode(content)
    rows = read_rows(text, delimiter_of(text) or ",")
    titles = {*LABEL_TITLES, title_key(choice)} if choice and not choice.isdecimal() else {*LABEL_TITLES}
    has_header = bool(rows) and not titles.isdisjoint(map(title_key, rows[0]))
    table = TableFile(origin, rows[0], rows[1:]) if has_header else TableFile(origin, [], rows)
    if not table.rows:
        raise DataError(f"{origin} is empty. Give a file with a label on each line.")
    return find_labels(table, None, choice)


def _no_labels(table: TableFile) -> NoLabelsError:
    problem = f"{table.origin} names the images, but has no labels for them."
    return NoLabelsError(problem, Fix("fill them in"), Fix("name their column", "label_column"), WITHOUT_TABLE)


def _may_hold_labels(table: TableFile, column: int) -> bool:
    if table.has_title(column, _NEVER_LABELS):
        return False
    return not any(_FRACTION.fullmatch(cell) and whole_number(cell) is None for cell in set(table.cells(column)))


def _from_titled(table: TableFile, titled: list[int], possible: list[int]) -> LabelColumn:
    """The labels in the first titled column, with a warning if another would put the images in other classes."""
    if not titled:
        raise _no_labels(table)
    column, *rivals = titled
    for rival in possible if table.keys[column] == "y" else rivals:
        if not group_alike(table.cells(column), table.cells(rival)):
            doubt = f"The labels are in {table.title(column)} of {table.origin}, but {table.title(rival)} differs."
            return _from_column(table, column, doubt, Fix("say which it is", "label_column", table.choice(rival)))
    return _from_column(table, column)


def _from_column(table: TableFile, column: int, *doubt: str | Fix) -> LabelColumn:
    cells = table.cells(column)
    if not any(cells):
        raise _no_labels(table)
    listed = {cell: _labels_in_cell(cell, table.origin) for cell in set(cells)}
    labels = [listed[cell][0] if len(listed[cell]) == 1 else "" for cell in cells]
    if not any(labels):
        raise nested_error(table.origin)
    several = {row: listed[cell] for row, cell in enumerate(cells) if len(listed[cell]) > 1}
    return LabelColumn(labels, [column], table.title(column), Message(*doubt), several)


def is_nested(cell: str) -> bool:
    return _NESTED.match(cell) is not None and cell.endswith(("]", "}"))


def nested_error(origin: str) -> MisfitError:
    return MisfitError(
        f"The labels in {origin} are nested in lists or objects, as in COCO's and Label Studio's JSON.",
        Fix("export a CSV table with a row for each image, a column of file names and a column of one label each"),
        Fix("a folder for each class"),
        WITHOUT_TABLE,
    )


def _labels_in_cell(cell: str, origin: str) -> list[str]:
    """The cell's one label, or those in a list of words such as `['crack', 'stain']`."""
    if cell == "[]":
        return []
    if not is_nested(cell):
        return [_tidy_label(cell)]
    try:
        words = ast.literal_eval(cell)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        words = None
    # Several numbers could be classes, or a mark for each class.
    if not isinstance(words, list) or not all(isinstance(word, str if words[1:] else str | int) for word in words):
        raise nested_error(origin)
    return [_tidy_label(str(word)) for word in words]


def _tidy_label(label: str) -> str:
    """`7` for `7.0` or `007`, and a WordNet id without its boxes. Any other label stays as it is."""
    if wordnet_id := _WORDNET_ID.fullmatch(label):
        return wordnet_id[1]
    number = whole_number(label)
    return label if number is None else str(number)


def _from_one_hot(table: TableFile, others: list[int], possible: list[int], must_be_exact: bool) -> LabelColumn | None:
    """The labels of a table with a column of 0 and 1 for each class. None if it is not of that kind."""
    titled = [column for column in others if table.header and not table.has_title(column, _NEVER_CLASSES)]
    classes = [column for column in titled if set(map(yes_or_no, table.cells(column))) <= {0, 1}]
    if len(classes) < 2:
        return None
    marked = [[table.header[column] for column in classes if yes_or_no(row[column])] for row in table.rows]
    labels = [names[0] if len(names) == 1 else "" for names in marked]
    # Beside a column that may hold the labels, these are attributes unless every row has exactly one.
    has_rival = must_be_exact or not set(possible) <= set(classes)
    if not (all(labels) if has_rival else any(labels)):
        return None
    titles = join_truncated([table.header[column] for column in classes], 3)
    several = {row: names for row, names in enumerate(marked) if len(names) > 1}
    return LabelColumn(labels, classes, f"one column for each class ({titles})", several=several)
