"""What a run was given to test, including what could not be read. A gate holds the run to it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

import numpy as np

from fuzzlens.data import ImageSet, labels
from fuzzlens.data.folders import FileStream
from fuzzlens.data.image_index import has_image_suffix
from fuzzlens.settings.data_options import SKIP
from fuzzlens.text import class_name, printable

# A model with this many classes is often tested on a few of them on purpose, as ImageNet's are on Imagenette.
_MANY_CLASSES = 100


@dataclass(frozen=True)
class Scope:
    """The images and classes that a run was given, less those that the user's mapping leaves out.

    Attributes:
        read, lost: how many images could be read, and how many could not.
        first_lost: the first of the lost files, with the reason.
        classes: the number of each class that must be tested, by its label. Unlabelled images ask for none.
        lost_classes: the numbers of the classes that have lost most of their files.
    """

    read: int = 0
    lost: int = 0
    first_lost: str = ""
    classes: dict[str, int] = field(default_factory=dict)
    lost_classes: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, data: ImageSet, classes: labels.Classes, mapping: Mapping[str, str]) -> "Scope":
        """The scope of `data` as it was read, with its own labels, for a model with these `classes`."""
        lost = {line: _folder_in(line) for line in data.skipped if _is_lost_image(line)}
        matches = {} if data.labels is None else labels.match(data, classes, mapping)
        if not matches or labels.is_one_stray_folder(data, matches):
            return cls(len(data), len(lost), next(iter(lost), ""))

        words, indices = labels.label_words(data)
        unread = sorted({*lost.values(), *_class_folders(data)} - {"", *words})
        if unread:
            folders = replace(data, labels=np.arange(len(unread)), names=tuple(unread), numbers_its_names=False)
            matches |= labels.match(folders, classes, mapping)
        lost = {line: folder for line, folder in lost.items() if matches.get(folder) != labels.LEFT_OUT}
        read_by_class = Counter(matches[words[index]] for index in indices)
        lost_by_class = Counter(matches.get(folder) for folder in lost.values())
        wanted = _wanted_classes(matches, classes, mapping)
        return cls(
            read=len(data) - read_by_class[labels.LEFT_OUT],
            lost=len(lost),
            first_lost=next(iter(lost), ""),
            classes=wanted,
            lost_classes=[number for number in wanted.values() if lost_by_class[number] > read_by_class[number]],
        )


def _is_lost_image(line: str) -> bool:
    """Whether a line of `ImageSet.skipped` is about an image that was meant to be tested."""
    name, _, reason = line.partition(": ")
    # A table may choose a few of a folder's images, and it may name them without their endings.
    return reason != "it has no label" and (has_image_suffix(name) or reason.startswith("in the table"))


def _folder_in(line: str) -> str:
    return PurePosixPath(line.partition(": ")[0]).parent.name


def _class_folders(data: ImageSet) -> list[str]:
    """The folders that lie where the first image's class folder does, even the empty ones."""
    if not isinstance(data.images, FileStream) or data.labels is None:
        return []
    files = data.images.files
    label = data.names[data.labels[0]]
    folder = next((parent for parent in PurePosixPath(files.names[0]).parents if parent.name == label), None)
    if folder is None or files.tree.location is None:
        return []
    return [printable(path.name) for path in (files.tree.location / folder.parent).glob("*/")]


def _wanted_classes(
    matches: Mapping[str, int | None], classes: labels.Classes, mapping: Mapping[str, str]
) -> dict[str, int]:
    """The data's classes, and the model's other ones too, since git drops a folder that has become empty."""
    label_of = {number: word for word, number in matches.items() if number is not None and number != labels.LEFT_OUT}
    is_chosen_part = classes.count >= _MANY_CLASSES and len(label_of) <= classes.count / 2
    if not is_chosen_part:
        skipped = {classes.find(label) for label, target in mapping.items() if target.lower() == SKIP}
        for number in set(range(classes.count)) - skipped - set(label_of):
            label_of[number] = class_name(number, classes.titles)
    return {label_of[number]: number for number in sorted(label_of)}
