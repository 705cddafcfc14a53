"""A tree of image files as an image set, labelled by its folders, by a table, or not at all."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from fuzzlens.data import decoding, tables
from fuzzlens.data.decoding import Framing, Shape, UnreadableError
from fuzzlens.data.image_set import ImageSet
from fuzzlens.data.stream import Stream
from fuzzlens.data.trees import Tree
from fuzzlens.errors import DataError, describe
from fuzzlens.text import join_truncated, plural

TABLES = (".csv", ".tsv")
USUAL_SIDE, LARGEST_SIDE = 224, 512
_PAPERWORK = (*TABLES, ".txt", ".md", ".json", ".xml", ".yaml", ".yml", ".toml", ".py", ".ipynb", ".log")
_SPLITS = frozenset(("train", "training", "test", "testing", "val", "valid", "validation"))


@dataclass(frozen=True)
class Files:
    """Readable images. `shapes` counts their own shapes, and `digest` is a hash of their bytes."""

    tree: Tree
    names: list[str]
    shapes: Counter[Shape]
    digest: str

    @property
    def usual_shape(self) -> Shape:
        """The size that most share, unless there is none or it is a camera's; in colour if any is."""
        sizes = Counter[tuple[int, int]]()
        for shape, count in self.shapes.items():
            sizes[shape[:2]] += count
        size, count = sizes.most_common(1)[0]
        shared = count > len(self.names) / 2 and max(size) <= LARGEST_SIDE
        return *(size if shared else (USUAL_SIDE, USUAL_SIDE)), max(shape[2] for shape in self.shapes)

    def framed(self, framing: Framing) -> "FileStream":
        def fetch(rows: np.ndarray) -> np.ndarray:
            return np.stack([self._read(self.names[row], framing) for row in rows])

        return FileStream((len(self.names), *framing.shape), fetch, f"{self.digest} {framing}", self, framing)

    def _read(self, name: str, framing: Framing) -> np.ndarray:
        try:
            return framing.apply(decoding.decode(self.tree.read(name)))
        except Exception as error:
            raise DataError(f"Cannot read {name} ({describe(error)}). Repair or remove that file.") from error


@dataclass(frozen=True)
class FileStream(Stream):
    files: Files
    framing: Framing


def reframe(data: ImageSet, framing: Framing) -> ImageSet:
    """Image files take the new framing. Arrays have only their own size, and stay as they are."""
    return replace(data, images=data.images.files.framed(framing)) if isinstance(data.images, FileStream) else data


def read_tree(source: str, tree: Tree, table: str | None = None) -> ImageSet:
    """`table` is the file of the tree that holds the labels, if the user named it."""
    images = [name for name in tree.names if not name.lower().endswith(_PAPERWORK)]
    if not images:
        raise DataError(f"{source} holds no images. Give a folder of JPEG, PNG, WebP, BMP, GIF or TIFF files.")
    labels, strays = _from_table(source, tree, images, table) or (_from_folders(source, images), [])
    if not labels:
        return gather(source, tree, images, None, [])
    unlabelled = [f"{name}: it has no label" for name in images if name not in labels]
    missing = [f"{name}: in the table, but not found" for name in strays]
    return gather(source, tree, [name for name in images if name in labels], labels, unlabelled + missing)


def gather(
    source: str, tree: Tree, names: Sequence[str], labels: Mapping[str, str] | None, skipped: Sequence[str]
) -> ImageSet:
    """Check each file once, and keep no pixels."""
    readable, shapes, digest, unreadable = [], Counter[Shape](), hashlib.sha256(), []
    for name in names:
        try:
            shapes[decoding.measure(content := tree.read(name))] += 1
        except UnreadableError as error:
            unreadable.append(f"{name}: {error}")
            continue
        readable.append(name)
        digest.update(content)
    if not readable:
        raise DataError(f"No image in {source} can be read ({join_truncated(unreadable, 3)}). Give JPEG or PNG files.")
    files = Files(tree, readable, shapes, digest.hexdigest())
    images, left_out = files.framed(Framing(files.usual_shape)), tuple(map(_printable, (*unreadable, *skipped)))
    if labels is None:
        return ImageSet(source, images, None, skipped=left_out)
    words, numbers = np.unique([_printable(labels[name]) for name in readable], return_inverse=True)
    return ImageSet(source, images, numbers.astype(np.int64), tuple(words.tolist()), skipped=left_out)


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()  # a file's name need not be valid text


def _from_table(
    source: str, tree: Tree, images: list[str], named: str | None
) -> tuple[dict[str, str], list[str]] | None:
    """Beside class folders, only a table that calls itself labels is believed."""
    found = [name for name in tree.names if name.lower().endswith(TABLES)]
    declared = [named] if named else [name for name in found if "label" in PurePosixPath(name).name.lower()]
    one_folder = len({PurePosixPath(name).parent for name in images}) == 1
    read = {name: _read_table(tree, name, images) for name in declared or (found if one_folder else [])}
    fitting = {name: table for name, table in read.items() if table}
    if len(fitting) > 1:
        raise DataError(
            f"{source} has several tables of labels ({join_truncated(list(fitting))}). Give one of them as the data."
        )
    if declared and not any(table.labels for table in fitting.values()):
        raise DataError(
            f"{declared[0]} gives a label for none of the {plural(len(images), 'image')} in and under its folder, such "
            f"as {images[0]}. It needs a column of file names and a column of labels."
        )
    return next(((table.labels, table.strays) for table in fitting.values()), None)


def _read_table(tree: Tree, name: str, images: list[str]) -> tables.LabelTable | None:
    try:
        return tables.read_labels(tree.read(name), name, images)
    except UnreadableError as error:
        raise DataError(f"Cannot read {name} ({error}). Save the table again.") from None


def _from_folders(source: str, images: list[str]) -> dict[str, str]:
    """The class is the first folder at which the paths part. If they never do, it is the one folder they are in."""
    folders = {name: name.split("/")[:-1] for name in images}
    depth = 0
    while len(tops := {parts[depth] for parts in folders.values() if len(parts) > depth}) == 1:
        if not any(len(parts) > depth + 1 for parts in folders.values()):
            break
        depth += 1
    if len(tops) > 1 and {top.lower() for top in tops} <= _SPLITS:
        raise DataError(
            f"{source} is split into {join_truncated(sorted(tops))}. Add :test, :val or :train, or give one of them."
        )
    labels = {name: parts[depth] for name, parts in folders.items() if len(parts) > depth}
    return labels if len(labels) >= len(images) / 2 else {}
