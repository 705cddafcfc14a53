"""Saying why each table beside some images is not used, with a warning for any that may be the right one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from fuzzlens.data import splits
from fuzzlens.data.cells import group_alike, whole_number
from fuzzlens.data.table_columns import NoLabelsError
from fuzzlens.data.table_search import TABLE_SUFFIXES, TableSearch, holds_predictions, table_flag
from fuzzlens.data.tables import LabelTable
from fuzzlens.records import Fact
from fuzzlens.text import join_truncated


def account(
    search: TableSearch, unused: Sequence[LabelTable], labels: Mapping[str, str]
) -> tuple[list[Fact], list[str]]:
    """The facts and the warnings about the tables that were passed over, and about `unused`, which name images.

    `labels` are those that are used, by image.
    """
    reasons = dict(search.reasons)
    problems = dict(search.errors)
    notes = []
    for table in unused:
        if isinstance(table.problem, NoLabelsError):
            reasons[table.origin] = "it has no labels for the images"
        elif table.problem:
            problems[table.origin] = table.problem
        elif _contradicts(table, labels):
            notes.append(
                f"{table.origin} is not used, and gives other labels. If they are the right ones, add "
                f"{table_flag(table.origin)}."
            )
        else:
            reasons[table.origin] = "it adds nothing to the labels that are used"
    for name, problem in problems.items():
        if labels:
            reasons[name] = "it does not say plainly which label each image has"
        else:
            notes.append(f"{name} is not used. {problem}")

    by_reason = defaultdict(list)
    for name, reason in reasons.items():
        by_reason[reason].append(name)
    facts = []
    for reason, names in by_reason.items():
        subject = names[0] if len(names) == 1 else f"Each of {join_truncated(names)}"
        facts.append(Fact("Unused", f"{subject} is not used: {reason}."))
    return facts, notes


def _contradicts(table: LabelTable, labels: Mapping[str, str]) -> bool:
    """Whether a table labels the images otherwise, and not just with other names for the same classes."""
    if not labels:
        return True
    shared = [image for image in labels if image in table.labels]
    ours = [labels[image] for image in shared]
    theirs = [table.labels[image] for image in shared]
    our_numbers = [whole_number(label) for label in ours]
    their_numbers = [whole_number(label) for label in theirs]
    if None not in our_numbers and None not in their_numbers:
        return our_numbers != their_numbers
    return not group_alike(ours, theirs)


def tables_beside(location: Path) -> list[Path]:
    """The tables next to the data's folder or zip whose names suggest that they label its images."""
    split = splits.meaning(location.stem)
    found = []
    for path in sorted(location.parent.glob("*.*")):
        if path.suffix.lower() not in TABLE_SUFFIXES or holds_predictions(path.name):
            continue
        own_split = splits.meaning(path.stem)
        is_named_alike = path.stem == location.stem or (split is not None and own_split == split)
        is_named_label = "label" in path.stem.lower() and (split is None or own_split is None)
        if is_named_alike or is_named_label:
            found.append(path)
    return found
