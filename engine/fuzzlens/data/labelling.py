"""Choosing the images of a split in a tree of files, and the table or the folders that label them."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from fuzzlens.data import class_folders, splits
from fuzzlens.data.cells import group_alike, whole_number
from fuzzlens.data.table_search import (
    LabelTable,
    TableSearch,
    holds_predictions,
    is_named_label,
    is_spreadsheet,
    tables_beside,
)
from fuzzlens.data.tables import WITHOUT_TABLE, MisfitError
from fuzzlens.data.trees import Tree
from fuzzlens.errors import DataError
from fuzzlens.messages import Fix, Message
from fuzzlens.records import Fact
from fuzzlens.settings.data_options import NO_TABLE, Purpose, ReadOptions
from fuzzlens.text import join_truncated, plural

_NOT_NAMED_FOR_LABELS = "its name does not speak of labels"
# How many images may have several labels by a slip of the hand:
_MOST_SLIPS = 5
_MOST_SHARE_OF_SLIPS = 0.1


@dataclass
class Labelling:
    """The images to read, with their labels if they have any, and the account of that choice.

    Attributes:
        split: how the split was found, as in `the folder valid`.
        tables: the files that were considered as tables, and that the account covers.
        skipped: a line for each file that is left out, with the reason.
        has_tags: whether many of those have several labels.
        columns: the other columns of the table that gave the labels, by title and then by image.
    """

    images: list[str]
    labels: dict[str, str] = field(default_factory=dict)
    split: str | None = None
    tables: set[str] = field(default_factory=set)
    skipped: list[str] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_tags: bool = False
    columns: dict[str, dict[str, str]] = field(default_factory=dict)


class Labeller:
    """Finds the labels of a tree's images.

    A table that the user chose comes first, then a CSV file with `label` in its name, then class folders, and then any
    other table. Whatever could have given other labels is named in a warning.
    """

    def __init__(self, source: str, tree: Tree, images: list[str], options: ReadOptions, purpose: Purpose) -> None:
        self._source = source
        self._tree = tree
        self._reads_all = options.split != options.one_split
        self._options = options = replace(options, split=options.one_split)
        self._is_profile = purpose == "profile"
        self._folder = splits.find_folder(source, options.split, images) if options.split else None
        self._search = TableSearch(tree, images, self._folder, options)
        self._result = Labelling(self._search.images, tables=set(self._search.names))
        self._is_chosen = options.labels_table not in (None, NO_TABLE)
        self._has_columns = bool(options.file_column or options.label_column)
        self._unused: dict[str, str] = {}  # why each table is not used, as the end of a sentence

    def run(self) -> Labelling:
        tables = self._open_tables()
        selector = self._choose_split(tables)
        by_folder = self._labels_of_folders()
        table = selector if selector and selector.labels else self._choose_table(tables, by_folder)
        if table:
            self._use_table(table, by_folder)
        else:
            self._use_folders(by_folder)
        has_labels = table is not None or len(set(by_folder.values())) > 1  # one folder may be no class
        for other in tables:
            if other is not table and (other is not selector or other.question):
                self._pass_over(other, self._result.labels if has_labels else {})
        self._account_for_unused(has_labels)
        return self._result

    def _open_tables(self) -> list[LabelTable]:
        search = self._search
        if self._options.labels_table == NO_TABLE:
            self._unused = dict.fromkeys(search.names, "no table was asked for")
            return []
        if self._options.labels_table:
            table = search.read(self._options.labels_table, is_chosen=True)
            if table.problem and not table.images:
                raise table.problem
            self._unused = {name: "another table was chosen" for name in search.names if name != table.origin}
            return [table]
        names = [name for name in search.names if posixpath.basename(name) not in splits.CUB_LISTS]
        if self._is_profile and (self._folder or not self._options.split):
            # A profile uses no labels. The usual tables still say which images belong, and stored runs hash them.
            seeks_split = not self._folder and not self._options.follows_old_rules
            lists = set(filter(search.split_named_in, names)) if seeks_split else set()
            names = [name for name in names if (is_spreadsheet(name) and search.is_inside(name)) or name in lists]
        in_class_folders = set(class_folders.files_within(search.images, names))
        tables = []
        for name in names:
            if holds_predictions(name):
                self._unused[name] = "its name says that it holds predictions, not labels"
            elif not search.is_inside(name) and search.is_named_for_other_split(name):
                self._unused[name] = "it belongs to another split"
            elif len(in_class_folders) > 1 and name in in_class_folders and not self._outranks_folders(name):
                self._unused[name] = "it lies inside a class folder"
            elif not search.suggests_labels(name) and not self._has_columns:
                self._unused[name] = _NOT_NAMED_FOR_LABELS
            else:
                tables.append(search.read(name))
        return tables

    def _outranks_folders(self, name: str) -> bool:
        """Whether the user, or the table's own name, says that it has the labels of these images."""
        return self._is_chosen or self._has_columns or (is_named_label(name) and self._search.is_inside(name))

    def _choose_split(self, tables: list[LabelTable]) -> LabelTable | None:
        """Keep only the images of the chosen split. Returns the table that lists them, if one does."""
        split = self._options.split
        search = self._search
        result = self._result
        if self._folder:
            result.split = f"the folder {self._folder.name}"
            if self._folder.siblings:
                others = join_truncated(self._folder.siblings)
                result.facts.append(Fact("Unused", f"The images outside that folder ({others}) are not read."))
            return None
        cub = splits.in_cub_lists(self._tree.names, self._tree.read_table, result.images)
        known = sorted({*cub, *(name for table in tables for name in search.splits_of(table))})
        if split is None:
            are_lists = any(len(table.splits) > 1 or (table.images and not table.labels) for table in tables)
            if len(known) > 1 and (cub or are_lists or not self._options.follows_old_rules):
                self._read_together(known)
            return None
        if cub_images := cub.get(splits.meaning(split) or ""):
            result.images = cub_images
            result.split = f"the {split} images of {splits.CUB_LISTS[-1]}"
            return None
        lists = [table for table in tables if table.images and not table.splits]
        lists = [table for table in lists if search.is_named_for_split(table.origin)]
        lists = [table for table in lists if Path(table.origin).stem.casefold() == split.casefold()] or lists
        if selectors := [*(table for table in tables if table.split), *lists]:
            selector = self._only_one([table for table in selectors if table.labels] or selectors)
            result.images = selector.images
            whose = f" whose split is {selector.split}" if selector.split else ""
            result.split = f"the rows of {selector.origin}{whose}"
            return selector
        for table in tables:
            if table.question and not table.images:  # it may be the one that has the split
                raise table.question
        if known := sorted({*splits.in_folders(result.images), *known}):
            raise splits.no_such_split(self._source, split, known)
        if not self._is_chosen:
            problem = f"{self._source} has no folder or table for a {split} split."
            raise DataError(problem, Fix("name its table", "labels_table"), Fix("leave out the split", "split"))
        result.notes.append(f"{self._source} has no {split} split, so all of it is read.")
        return None

    def _read_together(self, names: list[str]) -> None:
        """Go on with all these splits, unless that could mix training images with others and nobody asked for it."""
        meanings = set(map(splits.meaning, names))
        may_leak = "train" in meanings or (None in meanings and not self._is_profile)
        if may_leak and not self._reads_all:
            question = splits.split_needed(self._source, names)
            if not self._options.follows_old_rules:
                raise question
            self._result.notes.append(Message("All splits are read together.", question.message))
        else:
            self._result.split = f"the splits {join_truncated(names)}"

    def _labels_of_folders(self) -> dict[str, str]:
        images = self._result.images
        if self._reads_all and splits.in_folders(images):
            return class_folders.labels_of(images, class_folders.parting_depth(images) + 1)
        is_directory = self._tree.location is not None and self._tree.location.is_dir()
        # The folder of a split is no class. In a zip it is kept as one, since stored runs hash a profile's labels.
        outer_folders = 1 if self._folder and is_directory and self._folder.depth == 0 else 0
        return class_folders.labels_of(images, outer_folders)

    def _choose_table(self, tables: list[LabelTable], by_folder: dict[str, str]) -> LabelTable | None:
        """The table to take the labels from. None if they are to come from the folders, or there are none."""
        search = self._search
        has_folders = len(set(by_folder.values())) > 1
        if has_folders:
            tables = [table for table in tables if self._outranks_folders(table.origin)]
        if self._options.split and not self._folder and not self._is_chosen:
            tables = [table for table in tables if not search.is_named_for_other_split(table.origin)]
        if with_labels := [table for table in tables if table.labels]:
            return self._only_one(with_labels)
        if not self._is_profile:
            self._require_no_intended_table(tables, has_folders)
        return None

    def _require_no_intended_table(self, tables: list[LabelTable], has_folders: bool) -> None:
        """Refuse to go on without a table's labels, if it was plainly meant to give them."""
        has_list = any(table.images for table in tables)
        for table in tables:
            is_meant = self._outranks_folders(table.origin)
            is_usual = is_spreadsheet(table.origin) and self._search.is_inside(table.origin)
            if table.question and (is_meant or is_usual):
                raise table.question
            if table.problem and is_meant and not has_folders and not (has_list and self._options.split):
                raise table.problem
            # A table of another split, such as Kaggle's train.csv, may lie among images that have no labels.
            is_of_another_split = self._search.is_named_for_other_split(table.origin)
            is_for_these = table.images or not (has_list or is_of_another_split)
            if isinstance(table.problem, MisfitError) and is_for_these and not has_folders:
                raise table.problem
        if self._has_columns and not has_list:
            problem = f"No table in {self._source} names its images."
            raise DataError(problem, Fix("give one", "labels_table"), Fix("choose no columns"))

    def _only_one(self, tables: list[LabelTable]) -> LabelTable:
        """One of some tables, which must all say the same. CSV files come first, and of them those called `label`."""
        tables = [table for table in tables if is_spreadsheet(table.origin)] or tables
        tables = [table for table in tables if is_named_label(table.origin)] or tables
        first = tables[0]
        if all(table.labels == first.labels and table.images == first.images for table in tables):
            return first
        named_splits = {self._search.split_named_in(table.origin) for table in tables}
        if not self._options.split and None not in named_splits and len(named_splits) > 1:
            if self._reads_all:
                problem = f"{self._source} has a table for each split, so it cannot be read whole."
                raise DataError(problem, Fix("choose one split", "split"))
            raise splits.split_needed(self._source, map(str, named_splits))
        problem = f"{self._source} has several tables of labels ({join_truncated([table.origin for table in tables])})."
        raise DataError(problem, Fix("choose one", "labels_table", first.origin))

    def _use_table(self, table: LabelTable, by_folder: dict[str, str]) -> None:
        result = self._result
        result.labels = table.labels
        result.columns = table.columns
        result.facts.append(Fact("Labels", table.account))
        if table.doubt:
            result.notes.append(table.doubt)
        if table.split and self._folder:
            result.split = f"{result.split}, and the rows of {table.origin} whose split is {table.split}"
        self._leave_out_unlabelled(table.several)
        # A table that serves several splits names many files that are not in this one's folder.
        if self._search.is_inside(table.origin) or self._search.is_named_for_split(table.origin) or table.split:
            result.skipped += [f"{file}: in the table, but not found" for file in table.strays]

        if holds_predictions(table.origin):
            result.notes.append(f"{table.origin} is taken for labels, though its name says that it holds predictions.")
        if not self._options.split and (split_folders := splits.in_folders(result.images)):
            self._read_together(split_folders)
        folder_splits = {splits.meaning(label) for label in set(by_folder.values())}
        named_split = self._search.split_named_in(table.origin)
        if table.names_by_number and named_split and folder_splits and folder_splits.isdisjoint((None, named_split)):
            text = f"{table.origin} is named for another split than the images, and names them only by number."
            if not self._is_chosen and not self._options.follows_old_rules:
                choose = Fix("if it has their labels, choose it", "labels_table", table.origin)
                raise DataError(text, choose, WITHOUT_TABLE)
            result.notes.append(text)

    def _use_folders(self, by_folder: dict[str, str]) -> None:
        result = self._result
        split_folders = splits.in_folders(result.images)
        if split_folders and self._options.split:
            inner = join_truncated(split_folders)
            raise DataError(f"That split of {self._source} is split again, into {inner}. Give one of those folders.")
        if split_folders and self._reads_all:
            self._read_together(split_folders)
        elif split_folders:
            raise splits.split_needed(self._source, split_folders)
        if not by_folder:
            return
        result.labels = by_folder
        self._leave_out_unlabelled({})
        names = sorted(set(by_folder.values()))
        text = f"The labels are the names of {plural(len(names), 'folder')} ({join_truncated(names)})."
        result.facts.append(Fact("Labels", text))

    def _leave_out_unlabelled(self, several: Mapping[str, list[str]]) -> None:
        result = self._result
        result.has_tags = len(several) > max(_MOST_SLIPS, _MOST_SHARE_OF_SLIPS * len(result.images))
        for image in result.images:
            if image in several:
                result.skipped.append(f"{image}: it has several labels ({join_truncated(several[image])})")
            elif image not in result.labels:
                result.skipped.append(f"{image}: it has no label")
        result.images = [image for image in result.images if image in result.labels]

    def _pass_over(self, table: LabelTable, labels: Mapping[str, str]) -> None:
        """Record why an opened table is not used, with a warning if it may be the right one. `labels` are in use."""
        name = table.origin
        if table.problem and (not labels or (table.question and is_spreadsheet(name))):
            self._result.notes.append(Message(f"{name} is not used.", table.problem.message))
        elif table.problem:
            self._unused[name] = "it does not say plainly which label each image has"
        elif not labels or _differ(labels, table.labels):
            choose = Fix("if they are the right ones, choose it", "labels_table", name)
            self._result.notes.append(Message(f"{name} is not used, and gives other labels.", choose))
        else:
            self._unused[name] = "it adds nothing to the labels that are used"

    def _account_for_unused(self, has_labels: bool) -> None:
        result = self._result
        lacks_labels = not has_labels and not self._options.labels_table and not self._is_profile
        by_reason = defaultdict(list)
        for name, reason in self._unused.items():
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            subject = names[0] if len(names) == 1 else f"Each of {join_truncated(names)}"
            text = f"{subject} is not used: {reason}."
            if lacks_labels and reason == _NOT_NAMED_FOR_LABELS:
                result.notes.append(Message(text, _if_it_has_the_labels(names[0])))
            else:
                result.facts.append(Fact("Unused", text))
        if lacks_labels and self._tree.location:
            for path in tables_beside(self._tree.location):
                text = f"{path.name} lies outside the data, and is not used."
                result.notes.append(Message(text, _if_it_has_the_labels(str(path))))


def _if_it_has_the_labels(table: str) -> Fix:
    return Fix("if it has the labels, choose it", "labels_table", table)


def _differ(ours: Mapping[str, str], theirs: Mapping[str, str]) -> bool:
    """Whether two sets of labels disagree, and do not just have other names for the same classes."""
    shared = [image for image in ours if image in theirs]
    numbers = [(whole_number(ours[image]), whole_number(theirs[image])) for image in shared]
    if not any(None in pair for pair in numbers):
        return any(our_number != their_number for our_number, their_number in numbers)
    return not group_alike([ours[image] for image in shared], [theirs[image] for image in shared])
