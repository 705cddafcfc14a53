"""The settings that make a stored run read the table and the columns that it began with.

A run hashes its labels. It may have been stored by a version that chose among several tables or columns where this one
asks, and its account says what was chosen. So the sentences and titles here are those of stored accounts, and must not
follow changes to the reader.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from fuzzlens.settings.data_options import SPLIT_WORDS

_COLUMN = r"""the column (?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|column \d+"""
_FROM_TABLE = re.compile(
    rf"The labels come from (?:{_COLUMN}|one column for each class \(.*?\)) of (?P<table>.+?), "
    rf"and the files from (?P<files>{_COLUMN})\."
)
_OTHER_LABELS = re.compile(r"(?:Each of )?(.+?) is not used(?:, and gives other labels|: it adds nothing)")
_LISTED_BY = re.compile(r".*\(the rows of (?P<table>.+?)(?P<by_column> whose split is .+)?\)\.")
_MISFIT = re.compile(r".+ is not used\. (.+ gives a label for none|Cannot tell which column|.+ is not a table)")
_OPENED = re.compile(r"\.[ct]sv$|label|annot|metadata", re.IGNORECASE)  # without being named
_FILE_TITLE = re.compile(r"(file|image|img)(paths?|names?|id)?|paths?|fname|imagefile|photo|picture|id")


def table_choices(settings: Mapping[str, Any], account: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The `labels_table` and `file_column` to add to a stored run's plain settings.

    It gives only those that the settings leave open and that the account shows to have been a choice among several.
    """
    # A repair's settings describe its training data. Any other run's own data is what no `about` is given for.
    facts = [fact for fact in account if re.match(r"$|Training data ", fact.get("about", ""))]
    texts = [fact["text"] for fact in facts if fact["topic"] in ("Images", "Labels", "Unused", "Data")]
    read = next(filter(None, map(_FROM_TABLE.match, texts)), None)
    if read is None:
        return {"labels_table": "none"} if settings.get("labels_table") is None and _did_without_table(texts) else {}

    choices = {}
    is_the_data = read["table"] in str(settings.get("data"))  # then no other table may be named
    if not is_the_data and _was_one_of_several(read["table"], texts):
        choices["labels_table"] = read["table"]
    if _may_have_other_files(read["files"], texts):
        choices["file_column"] = _as_setting(read["files"])
    return {name: value for name, value in choices.items() if settings.get(name) is None}


def _did_without_table(texts: list[str]) -> bool:
    """Whether the images went unlabelled beside a table that did not fit them, which the reader may now refuse."""
    is_unlabelled = any(text.startswith("The images have no labels") for text in texts)
    return is_unlabelled and any(map(_MISFIT.match, texts)) and not any(map(_LISTED_BY.fullmatch, texts))


def _as_setting(column: str) -> str:
    """`breed` for `the column 'breed'`, and `2` for `column 2`."""
    if column.startswith("the column "):
        return ast.literal_eval(column.removeprefix("the column "))
    return column.removeprefix("column ")


def _may_have_other_files(column: str, texts: list[str]) -> bool:
    """Whether the column of files was tied with another, or has a title that does not settle it."""
    if any(text.startswith("Several columns of") for text in texts):
        return True
    title = re.sub(r"[\s_#-]", "", _as_setting(column)).casefold()
    return column.startswith("the column") and not _FILE_TITLE.fullmatch(title)


def _was_one_of_several(table: str, texts: list[str]) -> bool:
    """Whether another table had labels too, or only opening every text file could have found this one."""
    listed = next(filter(None, map(_LISTED_BY.fullmatch, texts)), None)
    if listed and listed["table"] != table:
        return False  # with a table chosen, the list of the split's files would not be read
    if listed and listed["by_column"]:
        return not _OPENED.search(table)
    if not listed and not any(" (the folder " in text for text in texts):
        return False  # only a split ever gave one of two such tables the lead
    rivals = [name for found in map(_OTHER_LABELS.match, texts) if found for name in found[1].split(", ")]
    if listed:
        rivals = [name for name in rivals if not _splits_in(name) or _splits_in(name) & _splits_in(table)]
    return any(_precedence(rival) >= _precedence(table) for rival in rivals)


def _precedence(table: str) -> int:
    """The reader asks only among tables that are equal in this: a CSV file called `label`, another, or a text file."""
    if not table.lower().endswith((".csv", ".tsv")):
        return 0
    return 2 if "label" in PurePosixPath(table).name.lower() else 1


def _splits_in(table: str) -> set[str]:
    return {SPLIT_WORDS[word] for word in re.findall("[a-z]+", table.lower()) if word in SPLIT_WORDS}
