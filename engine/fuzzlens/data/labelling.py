"""Choosing the images of a split in a tree of files, and the table or the folders that label them."""

import posixpath
from dataclasses import dataclass, field
from pathlib import Path

from fuzzlens.data import class_folders, split_lists, splits, unused_tables
from fuzzlens.data.table_columns import NoLabelsError
from fuzzlens.data.table_search import TableSearch, holds_predictions, is_spreadsheet, table_flag
from fuzzlens.data.tables import LabelTable
from fuzzlens.data.trees import Tree
from fuzzlens.errors import DataError
from fuzzlens.records import Fact
from fuzzlens.settings.data_options import NO_TABLE, Purpose, ReadOptions
from fuzzlens.text import join_truncated, plural


@dataclass
class Labelling:
    """The images to read, with their labels if they have any, and the account of that choice.

    Attributes:
        split: how the split was found, as in `the folder valid`.
        tables: the files that were considered as tables, and that the account covers.
        skipped: a line for each file that is left out, with the reason.
    """

    images: list[str]
    labels: dict[str, str] = field(default_factory=dict)
    split: str | None = None
    tables: set[str] = field(default_factory=set)
    skipped: list[str] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Labeller:
    """Finds the labels of a tree's images.

    A table that the user chose comes first, then a CSV file with `label` in its name, then class folders, and then any
    other table. Whatever could have given other labels is named in a warning.
    """

    def __init__(self, source: str, tree: Tree, images: list[str], options: ReadOptions, purpose: Purpose) -> None:
        self._source = source
        self._tree = tree
        self._options = options
        self._purpose = purpose
        self._folder = splits.find_folder(source, options.split, images) if options.split else None
        self._search = TableSearch(tree, images, self._folder, options)
        self._result = Labelling(self._search.images, tables=set(self._search.names))
        self._is_chosen = options.labels_table not in (None, NO_TABLE)
        self._has_columns = bool(options.file_column or options.label_column)

    def run(self) -> Labelling:
        listed = split_lists.read_cub(self._tree, self._result.images)
        tables = self._open_tables(listed)
        selector = self._choose_split(tables, listed)
        by_folder = self._labels_of_folders()
        table = selector if selector and selector.labels else self._choose_table(tables, by_folder)
        if table:
            self._use_table(table, by_folder)
        else:
            self._use_folders(by_folder)
        self._account_for_others([other for other in tables if other is not table and other is not selector], table)
        return self._result

    def _open_tables(self, listed: split_lists.SplitList | None) -> list[LabelTable]:
        search = self._search
        if self._is_chosen:
            return [search.chosen(str(self._options.labels_table))]
        if self._options.labels_table == NO_TABLE:
            search.reasons = dict.fromkeys(search.names, "no table was asked for")
            return []
        names = [name for name in search.names if not listed or name not in listed.files]
        needs_table_for_split = self._options.split and not self._folder
        if self._purpose == "profile" and not needs_table_for_split:
            # A profile uses no labels. The usual tables still say which images belong, and stored runs hash them.
            names = [name for name in names if search.is_usual(name)]
        in_class_folders = class_folders.files_within(self._result.images, names)
        if len(in_class_folders) > 1 and not self._has_columns:
            passed_over = [name for name in in_class_folders if not search.is_declared(name)]
            search.reasons |= dict.fromkeys(passed_over, "it lies inside a class folder")
        return search.search([name for name in names if name not in search.reasons])

    def _choose_split(self, tables: list[LabelTable], listed: split_lists.SplitList | None) -> LabelTable | None:
        """Keep only the images of the chosen split. Returns the table that lists them, if one does."""
        split = self._options.split
        result = self._result
        if self._folder:
            result.split = f"the folder {self._folder.name}"
            if self._folder.siblings:
                others = join_truncated(self._folder.siblings)
                result.facts.append(Fact("Unused", f"The images outside that folder ({others}) are not read."))
            return None
        known = split_lists.splits_of(tables, self._search, listed)
        if split is None:
            is_one_table_of_all = any(len(table.splits) > 1 for table in tables)
            are_lists = not self._is_chosen and not all(table.labels for table in tables)
            if len(known) > 1 and (listed or is_one_table_of_all or are_lists):
                self._warn_of_mixed_splits(known)
            return None
        if listed and splits.meaning(split) in listed.images:
            result.images = listed.images[str(splits.meaning(split))]
            result.split = f"the {split} images of {listed.files[-1]}"
            return None
        selectors = [table for table in tables if table.split or self._lists_split(table)]
        if not selectors:
            self._without_that_split(split, [*splits.in_folders(result.images), *known])
            return None
        selector = self._only_best([table for table in selectors if table.labels] or selectors)
        result.images = selector.images
        result.split = f"the rows of {selector.origin}"
        if selector.split:
            result.split += f" whose split is {selector.split}"
        return selector

    def _lists_split(self, table: LabelTable) -> bool:
        return not table.splits and self._search.is_named_for_split(table.origin)

    def _without_that_split(self, split: str, known: list[str]) -> None:
        if known:
            choices = join_truncated(sorted(set(known)))
            raise DataError(f"{self._source} has no {split} split. Choose one of {choices} (--split).")
        if not self._is_chosen:
            raise DataError(f"{self._source} has no folder or table for a {split} split. Leave out the split.")
        self._result.notes.append(f"{self._source} has no {split} split, so all of it is read.")

    def _warn_of_mixed_splits(self, names: list[str]) -> None:
        self._result.notes.append(f"All splits are read together. {splits.split_needed(self._source, names)}")

    def _labels_of_folders(self) -> dict[str, str]:
        is_directory = self._tree.location is not None and self._tree.location.is_dir()
        # The folder of a split is no class. In a zip it has always been kept as one, which a profile's hash includes.
        outer_folders = self._folder.depth + 1 if self._folder and is_directory and self._folder.depth == 0 else 0
        return class_folders.labels_of(self._result.images, outer_folders)

    def _choose_table(self, tables: list[LabelTable], by_folder: dict[str, str]) -> LabelTable | None:
        """The table to take the labels from. None if they are to come from the folders, or there are none."""
        search = self._search
        has_folders = len(set(by_folder.values())) > 1
        if self._is_chosen or self._has_columns:
            eligible = [*search.names, *(table.origin for table in tables)]
        elif has_folders:
            eligible = [name for name in search.names if search.is_declared(name)]
        else:
            eligible = [name for name in search.names if search.is_meant_as_labels(name)]
        if self._options.split and not self._folder and not self._is_chosen:
            eligible = [name for name in eligible if not search.split_named_in(name) or search.is_named_for_split(name)]
        candidates = [table for table in tables if table.origin in eligible]
        with_labels = [table for table in candidates if table.labels]
        if with_labels:
            return self._only_best(with_labels)
        if self._purpose != "profile":
            self._require_no_intended_table(candidates, eligible, has_folders)
        return None

    def _require_no_intended_table(self, tables: list[LabelTable], eligible: list[str], has_folders: bool) -> None:
        """Refuse to go on without labels, if a table was plainly meant to give them."""
        search = self._search
        was_asked_for = self._is_chosen or self._has_columns
        problems = {name: error for name, error in search.errors.items() if name in eligible}
        problems |= {table.origin: table.problem for table in tables if table.problem}
        for name, problem in problems.items():
            if not isinstance(problem, NoLabelsError):
                if was_asked_for or search.is_usual(name):
                    raise problem
            elif (was_asked_for or search.is_declared(name)) and not has_folders and not self._options.split:
                raise DataError(f"{problem} Fill them in, or read the images without labels ({table_flag(NO_TABLE)}).")
        if problems:
            return
        if self._has_columns:
            raise DataError(f"No table in {self._source} names its images. Give one (--labels-table), or no columns.")
        declared = [name for name in eligible if search.is_declared(name) and not holds_predictions(name)]
        if declared and not has_folders and self._options.labels_table != NO_TABLE:
            raise search.names_no_image(declared[0])

    def _only_best(self, tables: list[LabelTable]) -> LabelTable:
        """The likeliest of some tables. Several that are as likely must say the same."""
        ranks = [self._rank(table.origin) for table in tables]
        best = [table for table, rank in zip(tables, ranks, strict=True) if rank == max(ranks)]
        first = best[0]
        if all(table.labels == first.labels and table.images == first.images for table in best):
            return first
        named_splits = {self._search.split_named_in(table.origin) for table in best}
        if not self._options.split and None not in named_splits and len(named_splits) > 1:
            raise splits.split_needed(self._source, map(str, named_splits))
        names = join_truncated([table.origin for table in best])
        raise DataError(
            f"{self._source} has several tables of labels ({names}). Choose one, as in {table_flag(first.origin)}."
        )

    def _rank(self, name: str) -> tuple[bool, ...]:
        search = self._search
        is_the_split = Path(name).stem.casefold() == str(self._options.split).casefold()
        is_named_label = "label" in posixpath.basename(name).lower()
        if search.is_usual(name) and (self._folder or not self._options.split):
            return True, is_named_label
        return False, search.is_inside(name), is_spreadsheet(name), is_the_split, search.is_named_for_split(name)

    def _use_table(self, table: LabelTable, by_folder: dict[str, str]) -> None:
        result = self._result
        result.labels = table.labels
        result.facts.append(Fact("Labels", table.account))
        result.notes += table.doubts
        if table.split and self._folder:
            result.split = f"{result.split}, and the rows of {table.origin} whose split is {table.split}"
        for image in result.images:
            if image in table.several:
                result.skipped.append(f"{image}: it has several labels ({join_truncated(table.several[image])})")
            elif image not in table.labels:
                result.skipped.append(f"{image}: it has no label")
        # A table that serves several splits names many files that are not in this one's folder.
        if self._search.is_inside(table.origin) or self._search.is_named_for_split(table.origin) or table.split:
            result.skipped += [f"{file}: in the table, but not found" for file in table.strays]
        result.images = [image for image in result.images if image in table.labels]

        if holds_predictions(table.origin):
            result.notes.append(f"{table.origin} is taken for labels, though its name says that it holds predictions.")
        split_folders = splits.in_folders(result.images)
        if split_folders and not self._options.split:
            self._warn_of_mixed_splits(split_folders)
        folder_splits = {splits.meaning(label) for label in by_folder.values()}
        named_split = self._search.split_named_in(table.origin)
        if table.names_by_number and named_split and folder_splits and folder_splits.isdisjoint((None, named_split)):
            result.notes.append(f"{table.origin} is named for another split than the images that it is taken to label.")

    def _use_folders(self, by_folder: dict[str, str]) -> None:
        result = self._result
        split_folders = splits.in_folders(result.images)
        if split_folders and self._options.split:
            inner = join_truncated(split_folders)
            raise DataError(f"That split of {self._source} is split again, into {inner}. Give one of those folders.")
        if split_folders:
            raise splits.split_needed(self._source, split_folders)
        if not by_folder:
            return
        result.labels = by_folder
        result.skipped += [f"{image}: it has no label" for image in result.images if image not in by_folder]
        result.images = [image for image in result.images if image in by_folder]
        names = sorted(set(by_folder.values()))
        text = f"The labels are the names of {plural(len(names), 'folder')} ({join_truncated(names)})."
        result.facts.append(Fact("Labels", text))

    def _account_for_others(self, unused: list[LabelTable], used: LabelTable | None) -> None:
        result = self._result
        has_labels = used is not None or len(set(result.labels.values())) > 1  # one folder may be no class
        facts, notes = unused_tables.account(self._search, unused, result.labels if has_labels else {})
        result.facts += facts
        result.notes += notes
        if not has_labels and not self._options.labels_table and self._tree.location and self._purpose != "profile":
            result.notes += [
                f"{path.name} lies outside the data, and is not used. If it has the labels, add {table_flag(path)}."
                for path in unused_tables.tables_beside(self._tree.location)
            ]
