"""Which of a model's classes each folder or label means. A place in a sorted list never decides it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from fuzzlens.data.image_set import ImageSet
from fuzzlens.data.tables import normalise_name, whole_number
from fuzzlens.errors import DataError
from fuzzlens.settings.base import unknown
from fuzzlens.settings.model_and_data import SKIP
from fuzzlens.text import join_truncated, plural

LEFT_OUT = -1
_WORDNET_ID = re.compile(r"(n\d{8})(?:[\s_,-]+|$)", re.IGNORECASE)


@cache
def imagenet_names() -> tuple[str, ...]:
    """`n01440764 tench, Tinca tinca`, and so on, in the usual order."""
    from timm.data import ImageNetInfo

    info = ImageNetInfo()
    return tuple(f"{wnid} {info.label_name_to_description(wnid)}" for wnid in info.label_names())


def _synonyms(name: str) -> list[str]:
    """A WordNet entry lists several words for its class. Any other name is one, commas and all."""
    found = _WORDNET_ID.match(name)
    return [*filter(None, map(str.strip, name[found.end() :].split(","))), found[1]] if found else [name]


class Classes:
    """A model's `count` classes, with their `names` if it has them."""

    def __init__(self, count: int, names: Sequence[str], labels: Sequence[str] = ()) -> None:
        if not names and count == 1000 and any(map(_WORDNET_ID.match, labels)):
            names = imagenet_names()
        self.count, self._names = count, names
        self.titles = tuple(_synonyms(name)[0] for name in names)
        self._by_word: dict[str, set[int]] = {}
        for number, name in enumerate(names):
            for word in (name, *_synonyms(name)):
                self._by_word.setdefault(normalise_name(word), set()).add(number)

    def find(self, label: str) -> int | None:
        """By name, then by WordNet id, then by number. None if there is no such class, or several."""
        if (number := self._by_name(label)) is not None:
            return number
        if wnid := _WORDNET_ID.match(label):
            return self._by_wordnet_id(wnid[1].lower())
        if any(map(str.isdecimal, self.titles)):
            return None  # then a number is a name, and not a place
        return (
            self.numbered(label)
            if whole_number(label) is not None
            else self._by_name(re.sub(r"^\d+[._ -]+", "", label))
        )

    def numbered(self, text: str) -> int | None:
        number = whole_number(text)
        return number if number is not None and number < self.count else None

    def _by_name(self, word: str) -> int | None:
        numbers = self._by_word.get(normalise_name(word), set())
        if len(numbers) > 1:
            numbers = {number for number in numbers if normalise_name(self.titles[number]) == normalise_name(word)}
        return next(iter(numbers)) if len(numbers) == 1 else None

    def _by_wordnet_id(self, wnid: str) -> int | None:
        if wnid in self._by_word:
            return self._by_name(wnid)
        usual = next((place for place, name in enumerate(imagenet_names()) if name.startswith(wnid)), None)
        if usual is None or not self._names:
            return None
        words = _synonyms(imagenet_names()[usual])
        if self.count == 1000 and normalise_name(self.titles[usual]).startswith(normalise_name(words[0])):
            return usual
        return next((number for word in words if (number := self._by_name(word)) is not None), None)


def label_words(data: ImageSet) -> tuple[tuple[str, ...], np.ndarray]:
    """The labels that occur, as text, and each image's place among them."""
    assert data.labels is not None
    numbers, places = np.unique(data.labels, return_inverse=True)
    return tuple(data.names[number] if data.names else str(number) for number in numbers), places


def match(data: ImageSet, classes: Classes, mapping: Mapping[str, str]) -> dict[str, int | None]:
    """For each label, its class, `LEFT_OUT`, or None if nothing says which it is."""
    chosen = {normalise_name(label): _target(label, target, classes) for label, target in mapping.items()}
    automatic = classes.find if data.names else classes.numbered
    return {
        word: chosen[normalise_name(word)] if normalise_name(word) in chosen else automatic(word)
        for word in label_words(data)[0]
    }


def _target(label: str, target: str, classes: Classes) -> int:
    if target.lower() == SKIP:
        return LEFT_OUT
    number = classes.find(target) if whole_number(target) is None else classes.numbered(target)
    if number is None:
        raise DataError(
            f"Cannot map {label!r} to {target!r}: the model has no one class like that. "
            f"Give a number from 0 to {classes.count - 1}{', a class name' if classes.titles else ''}, or {SKIP}."
        )
    return number


def require_known(data: ImageSet, mapping: Mapping[str, str]) -> None:
    """A misspelt label in a mapping would otherwise change nothing, silently."""
    words = () if data.labels is None else label_words(data)[0]
    known = set(map(normalise_name, words))
    if stray := next((label for label in mapping if normalise_name(label) not in known), None):
        raise DataError(f"Cannot use the mapping. {unknown('label', stray, words[:50])}")


def is_one_stray_folder(data: ImageSet, matches: Mapping[str, int | None]) -> bool:
    """Images zipped or uploaded in their folder, `holiday/*.jpg`, have no labels."""
    return len(data.names) == 1 and matches[data.names[0]] is None


def assign(data: ImageSet, classes: Classes, mapping: Mapping[str, str], model: str) -> ImageSet:
    """`data` with the model's class numbers for labels, and with the classes' names where either knows them."""
    if data.labels is None:
        return replace(data, class_names=classes.titles)
    matches = match(data, classes, mapping)
    if is_one_stray_folder(data, matches):
        note = f"{data.names[0]!r} is no class of the model, so its images count as unlabelled."
        return replace(data, labels=None, names=(), class_names=classes.titles, notes=(*data.notes, note))
    if unmatched := [word for word, number in matches.items() if number is None]:
        raise DataError(unmatched_message(data, unmatched, classes, model))
    labels = np.array(list(matches.values()), np.int64)[label_words(data)[1]]
    if (labels == LEFT_OUT).all():
        raise DataError(f"The mapping leaves out every image of {data.name}. Map at least one label to a class.")
    named = replace(data, labels=labels, names=(), class_names=classes.titles or _titles(data, matches, classes.count))
    return named.subset(np.flatnonzero(labels != LEFT_OUT)) if LEFT_OUT in labels else named


def _titles(data: ImageSet, matches: Mapping[str, int | None], count: int) -> tuple[str, ...]:
    if data.class_names:
        unmoved = all(word == str(number) or number == LEFT_OUT for word, number in matches.items())
        return data.class_names if unmoved and len(data.class_names) == count else ()
    words = {number: word for word, number in reversed(list(matches.items())) if whole_number(word) is None}
    return tuple(words.get(number, str(number)) for number in range(count)) if words else ()


def unmatched_message(data: ImageSet, words: list[str], classes: Classes, model: str) -> str:
    count = plural(classes.count, "class")
    if all(whole_number(word) is not None for word in words):
        return (
            f"{data.name} has the label {words[-1]}, but {model} has {count}. "
            f"Number the labels from 0 to {classes.count - 1}, or say what each stands for (--map {words[-1]}=0)."
        )
    own = (
        f"{model}'s {count} ({join_truncated(list(classes.titles), 3)})"
        if classes.titles
        else f"{model}'s {count}, which have no names"
    )
    return (
        f"In {data.name}, {join_truncated(list(map(repr, words)))} cannot be matched to {own}. "
        "Give the class names in order "
        f"(--classes), or map each label (--map {words[0]}=0, or ={SKIP}). The Library page and `fuzzlens check` "
        "show what the model takes each for."
    )
