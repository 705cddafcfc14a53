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
USUAL_SIDE = 224  # for images that share no size
LARGEST_SIDE = 512  # above this, a shared size is a camera's and not a model's
_NOT_IMAGES = (*TABLES, ".txt", ".md", ".json", ".xml", ".yaml", ".yml", ".toml", ".py", ".ipynb", ".log")
_SPLITS = frozenset(("train", "training", "test", "testing", "val", "valid", "validation"))


@dataclass(frozen=True)
class Files:
    """The readable image files of a tree. `shapes` counts their own shapes, and `digest` is a hash of their bytes."""

    tree: Tree
    names: list[str]
    shapes: Counter[Shape]
    digest: str

    @property
    def usual_shape(self) -> Shape:
        """The size that most share, unless there is none or it is a camera's; in colour if any is."""
        sizes = Counter[tuple[int, int]]()
        for (height, width, _), count in self.shapes.items():
            sizes[height, width] += count
        (height, width), count = sizes.most_common(1)[0]
        channels = max(own_channels for _, _, own_channels in self.shapes)
        if count > len(self.names) / 2 and max(height, width) <= LARGEST_SIDE:
            return height, width, channels
        return USUAL_SIDE, USUAL_SIDE, channels

    def framed(self, framing: Framing) -> "FileStream":
        """The files as images of one shape, which are decoded when they are asked for."""

        def fetch(rows: np.ndarray) -> np.ndarray:
            return np.stack([self._read(self.names[row], framing) for row in rows])

        return FileStream(
            shape=(len(self.names), *framing.shape),
            fetch=fetch,
            fingerprint=f"{self.digest} {framing.fingerprint}",
            files=self,
            framing=framing,
        )

    def _read(self, name: str, framing: Framing) -> np.ndarray:
        try:
            return framing.apply(decoding.decode(self.tree.read(name)))
        except Exception as error:
            raise DataError(f"Cannot read {name} ({describe(error)}). Repair or remove that file.") from error


@dataclass(frozen=True)
class FileStream(Stream):
    """A stream that knows its files, so that they can be framed anew for another model."""

    files: Files
    framing: Framing


def reframe(data: ImageSet, framing: Framing) -> ImageSet:
    """`data` with its image files in the new framing. Arrays have only their own size, and stay as they are."""
    if not isinstance(data.images, FileStream):
        return data
    return replace(data, images=data.images.files.framed(framing))


def read_tree(source: str, tree: Tree, table: str | None = None) -> ImageSet:
    """The images of a tree, with their labels. `table` is the file that holds those, if the user named it."""
    images = [name for name in tree.names if not name.lower().endswith(_NOT_IMAGES)]
    if not images:
        raise DataError(f"{source} holds no images. Give a folder of JPEG, PNG, WebP, BMP, GIF or TIFF files.")
    label_table = _find_table(source, tree, images, table)
    labels = label_table.labels if label_table else _labels_from_folders(source, images)
    if not labels:
        return gather(source, tree, images, labels=None, skipped=[])
    skipped = [f"{name}: it has no label" for name in images if name not in labels]
    if label_table:
        skipped += [f"{name}: in the table, but not found" for name in label_table.strays]
    return gather(source, tree, [name for name in images if name in labels], labels, skipped)


def gather(
    source: str, tree: Tree, names: Sequence[str], labels: Mapping[str, str] | None, skipped: Sequence[str]
) -> ImageSet:
    """The image set of the readable files among `names`. Each is checked once, and no pixels are kept.

    `skipped` has a line for each file that the caller has left out already.
    """
    files, unreadable = _check_files(tree, names)
    if not files.names:
        raise DataError(f"No image in {source} can be read ({join_truncated(unreadable, 3)}). Give JPEG or PNG files.")
    images = files.framed(Framing(files.usual_shape))
    left_out = tuple(_printable(line) for line in (*unreadable, *skipped))
    if labels is None:
        return ImageSet(source, images, labels=None, skipped=left_out)
    words, numbers = np.unique([_printable(labels[name]) for name in files.names], return_inverse=True)
    return ImageSet(source, images, labels=numbers.astype(np.int64), names=tuple(words.tolist()), skipped=left_out)


def _check_files(tree: Tree, names: Sequence[str]) -> tuple[Files, list[str]]:
    """The files that can be read, and a line with the reason for each that cannot."""
    readable = []
    unreadable = []
    shapes = Counter[Shape]()
    digest = hashlib.sha256()
    for name in names:
        try:
            content = tree.read(name)
            shape = decoding.measure(content)
        except UnreadableError as error:
            unreadable.append(f"{name}: {error}")
            continue
        readable.append(name)
        shapes[shape] += 1
        digest.update(content)
    return Files(tree, readable, shapes, digest.hexdigest()), unreadable


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()  # a file's name need not be valid text


def _find_table(source: str, tree: Tree, images: list[str], chosen: str | None) -> tables.LabelTable | None:
    """The one table that labels the images, if there is any.

    A table that the user chose, or that has "label" in its name, must label them. Any other is believed only if all the
    images are in one folder, since otherwise the folders are likely to be the classes.
    """
    all_tables = [name for name in tree.names if name.lower().endswith(TABLES)]
    declared = [chosen] if chosen else [name for name in all_tables if "label" in PurePosixPath(name).name.lower()]
    image_folders = {PurePosixPath(name).parent for name in images}
    if not declared and len(image_folders) > 1:
        return None
    fitting = {}
    for name in declared or all_tables:
        if table := _read_table(tree, name, images):
            fitting[name] = table
    if len(fitting) > 1:
        raise DataError(
            f"{source} has several tables of labels ({join_truncated(list(fitting))}). Give one of them as the data."
        )
    if declared and not any(table.labels for table in fitting.values()):
        raise DataError(
            f"{declared[0]} gives a label for none of the {plural(len(images), 'image')} in and under its folder, such "
            f"as {images[0]}. It needs a column of file names and a column of labels."
        )
    return next(iter(fitting.values()), None)


def _read_table(tree: Tree, name: str, images: list[str]) -> tables.LabelTable | None:
    try:
        return tables.read_labels(tree.read(name), name, images)
    except UnreadableError as error:
        raise DataError(f"Cannot read {name} ({error}). Save the table again.") from None


def _labels_from_folders(source: str, images: list[str]) -> dict[str, str]:
    """Each image's class folder. Empty if most images lie outside any."""
    folders_of = {name: name.split("/")[:-1] for name in images}
    depth = _class_depth(list(folders_of.values()))
    labels = {name: folders[depth] for name, folders in folders_of.items() if len(folders) > depth}
    classes = set(labels.values())
    if len(classes) > 1 and all(name.lower() in _SPLITS for name in classes):
        raise DataError(
            f"{source} is split into {join_truncated(sorted(classes))}. Add :test, :val or :train, or give one of them."
        )
    return labels if len(labels) >= len(images) / 2 else {}


def _class_depth(paths: list[list[str]]) -> int:
    """The first depth at which these lists of folders part. If they never do, that of the innermost folder."""
    deepest = max(len(folders) for folders in paths)
    for depth in range(deepest):
        names = {folders[depth] for folders in paths if len(folders) > depth}
        if len(names) > 1:
            return depth
    return max(0, deepest - 1)
