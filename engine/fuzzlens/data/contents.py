"""What there is to choose from in a source of data. No image is read, and torch is not imported."""

import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fuzzlens import library
from fuzzlens.data import arrays, class_folders, datasets, folders, sources, splits, tables, trees
from fuzzlens.data.table_search import TABLE_SUFFIXES, TableSearch, read_chosen, tables_beside
from fuzzlens.errors import DataError, SettingsError, describe
from fuzzlens.paths import require_owner
from fuzzlens.settings import bundled
from fuzzlens.settings.data_options import NO_OPTIONS


@dataclass(frozen=True)
class Contents:
    """The values that a source offers for the settings that describe data.

    Attributes:
        splits: the values for `split`.
        tables: the values for `labels_table`, each with the values for `file_column` and `label_column`.
        arrays: in an npz file, the values for `label_column`.
    """

    splits: list[str] = field(default_factory=list)
    tables: dict[str, list[str]] = field(default_factory=dict)
    arrays: list[str] = field(default_factory=list)


def list_contents(source: str | library.Entry) -> Contents:
    """The splits, tables and columns of a source, or of a library entry that need not be saved yet."""
    entry = library.find("data", source) if isinstance(source, str) else source
    if entry:
        name, _ = sources.resolve_entry(entry, NO_OPTIONS)
    else:
        name = str(source)
        if name in bundled.DATA:
            return Contents()
        require_owner("local data")
        name, _ = sources.without_split(name)
    if name.startswith("torchvision:"):
        return Contents(splits=["test", "train"])

    path = sources.existing_path(name, name)
    suffix = path.suffix.lower()
    if path.is_dir():
        known = datasets.splits_of(path)
        return _of_tree(name, trees.folder_tree(path)) if known is None else Contents(splits=known)
    if suffix == ".zip":
        return _of_tree(name, trees.zip_tree(path))
    if suffix in TABLE_SUFFIXES:
        return _of_tree(name, trees.folder_tree(path.parent), only_table=path.name)
    if suffix == ".npz":
        return _of_npz(path)
    return Contents(tables={other.name: [] for other in arrays.label_files_beside(path)})


def _of_npz(path: Path) -> Contents:
    try:
        with zipfile.ZipFile(path) as archive:
            keys = [name.removesuffix(".npy") for name in archive.namelist()]
    except (OSError, zipfile.BadZipFile) as error:
        raise DataError(f"Cannot read {path} ({describe(error)}). {arrays.HOW_TO_SAVE}") from None
    return Contents(splits=arrays.npz_splits(keys), arrays=keys)


def _of_tree(source: str, tree: trees.Tree, only_table: str | None = None) -> Contents:
    """Only tables that may name the images are offered."""
    assert tree.location is not None
    images = folders.image_names(source, tree)
    search = TableSearch(tree, images, None, NO_OPTIONS)
    in_class_folders = set(class_folders.files_within(images, search.names))
    names = [name for name in filter(search.suggests_labels, search.names) if name not in in_class_folders]
    names += map(str, tables_beside(tree.location))

    columns = {}
    table_splits = set(splits.in_cub_lists(tree.names, tree.read_table, images))
    for name in [only_table] if only_table else names:
        with suppress(DataError, SettingsError):  # too large, unreadable, or closed to a classroom's visitors
            _, content = read_chosen(tree, name)
            table = tables.read_table(content, name, search.index, NO_OPTIONS)
            if any(search.index.find(cell) for row in table.rows for cell in row):
                columns[name] = [table.choice(column) for column in table.columns]
                own_splits = set(tables.split_of_rows(table)) - {""}
                table_splits.update(own_splits or filter(None, [search.split_named_in(name)]))

    folder_splits = splits.in_folders(images)
    others = [name for name in table_splits if not splits.matching(name, folder_splits)]
    found = sorted([*folder_splits, *others])
    return Contents(splits=found if len(found) > 1 else [], tables=columns)
