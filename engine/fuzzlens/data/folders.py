"""A tree of image files as an image set, labelled by its folders, by a table, or not at all."""

import hashlib
import threading
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import attrgetter

import numpy as np
from cachetools import LRUCache, cachedmethod

from fuzzlens.data import decoding
from fuzzlens.data.decoding import Framing, Shape, UnreadableError
from fuzzlens.data.image_index import has_image_suffix
from fuzzlens.data.image_set import ImageSet, Stream
from fuzzlens.data.labelling import Labeller
from fuzzlens.data.levels import Levels
from fuzzlens.data.table_search import TABLE_SUFFIXES
from fuzzlens.data.trees import Tree
from fuzzlens.data.unchanged import unchanged_files
from fuzzlens.errors import DataChangedError, DataError, describe
from fuzzlens.machine import usable_cores
from fuzzlens.records import Fact
from fuzzlens.settings.data_options import Purpose, ReadOptions
from fuzzlens.text import join_truncated, plural, printable

USUAL_SIDE = 224  # for images that share no size
LARGEST_SIDE = 512  # above this, a shared size is a camera's and not a model's
_MOST_THREADS = 8  # since each holds a whole photograph
_ARRAYS = (".npy", ".npz")
_NOT_IMAGES = (
    *(*TABLE_SUFFIXES, *_ARRAYS, ".md", ".xml", ".yaml", ".yml", ".toml", ".py", ".ipynb", ".log"),
    *(".mat", ".xls", ".xlsx", ".parquet"),
)
_RESIZING = "Resizing"  # the topic of the fact that a new framing replaces

# All the runs of a process share this, so that a file is decoded once for all of an assessment's parts.
_decoded: LRUCache[tuple[str, int, Framing], np.ndarray] = LRUCache(2**28, getsizeof=attrgetter("nbytes"))
_lock = threading.Lock()


@dataclass(frozen=True)
class Files:
    """The readable image files of a tree. `shapes` counts their own shapes, and `digest` is a hash of their bytes.

    `whites` has the value that is white throughout the set, for each kind of values with more than 8 bits.
    """

    tree: Tree
    names: list[str]
    shapes: Counter[Shape]
    digest: str
    whites: dict[str, float] = field(default_factory=dict)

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
            read = partial(self._read, framing=framing)
            if not self._are_from_a_camera:
                return np.stack([read(row) for row in rows.tolist()])
            threads = min(_MOST_THREADS, usable_cores())
            # Each thread hides Pillow's warnings for a moment, and only this block can put the filters back in order.
            with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(threads) as pool:
                return np.stack(list(pool.map(read, rows.tolist())))

        return FileStream(
            shape=(len(self.names), *framing.shape),
            fetch=fetch,
            fingerprint=f"{self.digest} {framing.fingerprint}",
            files=self,
            framing=framing,
        )

    @cached_property
    def _are_from_a_camera(self) -> bool:
        (((height, width, _), _),) = self.shapes.most_common(1)
        return max(height, width) > LARGEST_SIDE

    @cachedmethod(
        lambda self: _decoded, key=lambda self, row, framing, _: (self.digest, row, framing), lock=lambda self: _lock
    )
    def _decode(self, row: int, framing: Framing, content: bytes) -> np.ndarray:
        return framing.apply(decoding.decode(content, self.whites, framing.least_side))

    def _read(self, row: int, framing: Framing) -> np.ndarray:
        name = self.names[row]
        try:
            content = self.tree.read(name)  # every time, since that is what notices a changed file
            return self._decode(row, framing, content)
        except DataChangedError:
            raise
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
    files = data.images.files
    facts = [fact for fact in data.facts if fact.topic != _RESIZING]
    return replace(data, images=files.framed(framing), facts=(*facts, _resizing(files, framing)))


def _resizing(files: Files, framing: Framing) -> Fact:
    height, width, channels = framing.shape
    resized = sum(count for shape, count in files.shapes.items() if shape[:2] != (height, width))
    recoloured = sum(count for shape, count in files.shapes.items() if shape[2] != channels)
    if resized:
        how = {"center": "scaled and cropped", "squash": "stretched", "border": "scaled and padded"}[framing.mode]
        text = f"Of {plural(len(files.names), 'image file')}, {resized:,} had to be {how} to {height}×{width}."
    else:
        text = f"The image files are read at their own size, {height}×{width}."
    if recoloured:
        change = "from colour to grey" if channels == 1 else "from grey to colour"
        text += f" {plural(recoloured, 'file')} had to be converted {change}."
    return Fact(_RESIZING, text)


def image_names(source: str, tree: Tree) -> list[str]:
    """The files of a tree that may be images. Raises if there are none."""
    images = [name for name in tree.names if not name.lower().endswith(_NOT_IMAGES)]
    arrays = [name for name in tree.names if name.lower().endswith(_ARRAYS) and "label" not in name.lower()]
    if arrays and not any(map(has_image_suffix, images)):
        raise DataError(f"{source} holds arrays and no image files. Give one of them: {join_truncated(arrays)}.")
    if not images:
        raise DataError(f"{source} holds no images. Give a folder of JPEG, PNG, WebP, BMP, GIF or TIFF files.")
    return images


def read_tree(source: str, tree: Tree, options: ReadOptions, purpose: Purpose) -> ImageSet:
    """The images of a tree, with their labels."""
    labelling = Labeller(source, tree, image_names(source, tree), options, purpose).run()
    data = gather(source, tree, labelling.images, labelling.labels or None, labelling.skipped)
    facts = labelling.facts
    others = [name for name in tree.names if name.lower().endswith(_NOT_IMAGES) and name not in labelling.tables]
    if others:
        text = f"{plural(len(others), 'file')} of other kinds went unread: {join_truncated(others, 3)}."
        facts = [*facts, Fact("Unused", text)]
    assert data.files is not None
    columns = {
        title: np.array([cells[name] for name in data.files], object) for title, cells in labelling.columns.items()
    }
    data = replace(data, has_tags=labelling.has_tags, columns=columns)
    return replace(data, split=labelling.split, facts=(*facts, *data.facts), notes=(*labelling.notes, *data.notes))


def gather(
    source: str, tree: Tree, names: Sequence[str], labels: Mapping[str, str] | None, skipped: Sequence[str]
) -> ImageSet:
    """The image set of the readable files among `names`. Each is checked once, and no pixels are kept.

    `skipped` has a line for each file that the caller has left out already.
    """
    tree = replace(tree, read=unchanged_files(tree.read))
    check = _FileCheck()
    for name in names:
        check.add(tree, name)
    if not check.readable:
        reasons = join_truncated(check.unreadable, 3)
        raise DataError(printable(f"No image in {source} can be read ({reasons}). Give JPEG or PNG files."))
    files = check.files(tree)
    framing = Framing(files.usual_shape)
    facts, notes = check.account()
    data = ImageSet(
        source,
        files.framed(framing),
        labels=None,
        skipped=tuple(printable(line) for line in (*check.unreadable, *skipped)),
        notes=tuple(notes),
        why_black=check.why_black,
        facts=(*facts, _resizing(files, framing)),
        files=np.array(files.names, object),
        file_sizes=np.array(check.sizes),
    )
    if labels is None:
        return data
    words, numbers = np.unique([printable(labels[name]) for name in files.names], return_inverse=True)
    return replace(data, labels=numbers.astype(np.int64), names=tuple(words.tolist()))


class _FileCheck:
    """What is learnt from checking image files one by one. `unreadable` has a line with the reason for each."""

    def __init__(self) -> None:
        self.readable: list[str] = []
        self.unreadable: list[str] = []
        self.sizes: list[tuple[int, int]] = []  # the height and width of each readable file
        self._shapes = Counter[Shape]()
        self._treatments = Counter[str]()
        self._levels: dict[str, list[Levels]] = {}  # of each file with more than 8 bits, by their kind
        self._digest = hashlib.sha256()

    def add(self, tree: Tree, name: str) -> None:
        try:
            content = tree.read(name)
            facts = decoding.examine(content)
        except UnreadableError as error:
            self.unreadable.append(f"{name}: {error}")
            return
        self.readable.append(name)
        self.sizes.append(facts.shape[:2])
        self._shapes[facts.shape] += 1
        self._treatments.update(facts.treatments)
        if facts.levels:
            self._levels.setdefault(facts.levels.kind, []).append(facts.levels)
        self._digest.update(content)

    def files(self, tree: Tree) -> Files:
        whites = {kind: reduce(Levels.joined, levels).white for kind, levels in self._levels.items()}
        digest = self._digest.hexdigest()
        if any(_white_alone(own) != whites[kind] for kind, levels in self._levels.items() for own in levels):
            digest += f" {whites}"
        return Files(tree, self.readable, self._shapes, digest, whites)

    @property
    def why_black(self) -> str:
        if self._treatments[decoding.DIM_DEEP_COLOUR] <= len(self.readable) / 2:
            return ""
        return "its files have 16 bits a colour, and leave the highest unused. Save them in 8 bits."

    def account(self) -> tuple[list[Fact], list[str]]:
        """What is done to the pixels: the plain facts, and the warnings."""
        facts = []
        notes = []
        for treatment, count in self._treatments.items():
            facts.append(Fact("Pixels", f"{plural(count, 'file')} had to be {treatment}."))
        for levels in self._levels.values():
            joined = reduce(Levels.joined, levels)
            text = joined.describe(plural(len(levels), "file"))
            if joined.is_plain:
                facts.append(Fact("Pixels", text))
            else:
                notes.append(text)
        return facts, notes


def _white_alone(levels: Levels) -> float:
    """The white that a file's bytes stand for in a data hash. Any other scale is added to the hash."""
    usual = {"floats": (1, 255, 65_535), "integers": (255, 65_535)}.get(levels.kind, (65_535,))
    return next((white for white in usual if levels.high <= white), levels.high)
