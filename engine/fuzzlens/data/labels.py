"""Which of a model's classes each folder or label means. A place in a sorted list never decides it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from fuzzlens.data.cells import whole_number
from fuzzlens.data.image_set import ImageSet
from fuzzlens.errors import DataError
from fuzzlens.messages import Fix, Message
from fuzzlens.records import Fact
from fuzzlens.settings import bundled
from fuzzlens.settings.base import unknown
from fuzzlens.settings.data_options import SKIP
from fuzzlens.text import join_truncated, normalise_name, plural

LEFT_OUT = -1
"""The class of a label whose images the user's mapping skips."""
NO_LABELS = "The images have no labels, so the model's own answer for each stands in for its class."

_IMAGENET_CLASSES = 1000
_BACKGROUND = "background"
_SAME_NAMES = 0.99  # lists of ImageNet's classes word a few of them differently
_WORDNET_ID = re.compile(r"(?P<wnid>n\d{8})(?:[\s_,-]+|$)", re.IGNORECASE)
_LEADING_NUMBER = re.compile(r"^(?P<number>\d{1,9})[._ -]+")  # as in the folder `02-zebra`


@cache
def imagenet_names() -> tuple[str, ...]:
    """ImageNet's classes in their usual order, each with its WordNet id: `n01440764 tench, Tinca tinca`."""
    from timm.data import ImageNetInfo

    info = ImageNetInfo()
    return tuple(f"{wnid} {info.label_name_to_description(wnid)}" for wnid in info.label_names())


def with_wordnet_ids(names: tuple[str, ...]) -> tuple[str, ...]:
    """ImageNet's classes with their WordNet ids, which is what its folders are called. Other names stay as they are."""
    if len(names) != _IMAGENET_CLASSES:
        return names
    firsts = (normalise_name(_synonyms(name)[0].partition(",")[0]) for name in names)
    agreeing = sum(first in normalise_name(known) for first, known in zip(firsts, imagenet_names(), strict=True))
    return imagenet_names() if agreeing > _SAME_NAMES * len(names) else names


def with_background_named(names: tuple[str, ...]) -> tuple[str, ...]:
    """The usual names of a model that has a background class before ImageNet's, as those from TensorFlow have."""
    if len(names) == _IMAGENET_CLASSES + 1 and with_wordnet_ids(names[1:]) == imagenet_names():
        return (_BACKGROUND, *imagenet_names())
    return names


def _synonyms(name: str) -> list[str]:
    """The words for a class. A WordNet entry has several, and then its id. Any other name is one, commas and all."""
    entry = _WORDNET_ID.match(name)
    if not entry:
        return [name]
    words = [word.strip() for word in name[entry.end() :].split(",")]
    return [*filter(None, words), entry["wnid"]]


class Classes:
    """A model's `count` classes, with their `names` if it has them.

    A model with 1,000 unnamed classes is taken to have ImageNet's, if any of the data's `labels` is a WordNet id. One
    with 1,001 has a background class before those.

    Attributes:
        titles: a short name for each class, or none at all.
        has_background: whether ImageNet's classes start at 1.
    """

    def __init__(self, count: int, names: Sequence[str], labels: Sequence[str] = ()) -> None:
        if not names and count in (_IMAGENET_CLASSES, _IMAGENET_CLASSES + 1) and any(map(_WORDNET_ID.match, labels)):
            names = (_BACKGROUND, *imagenet_names())[-count:]
        self.has_background = count == _IMAGENET_CLASSES + 1 and tuple(names[1:]) == imagenet_names()
        self.count = count
        self.titles = tuple(_synonyms(name)[0] for name in names)
        self._numbers_by_word: dict[str, set[int]] = {}
        for number, name in enumerate(names):
            for word in (name, *_synonyms(name)):
                self._numbers_by_word.setdefault(normalise_name(word), set()).add(number)

    def find(self, label: str) -> int | None:
        """The class that a label means: by name, then by WordNet id, then by number. None for no class, or several."""
        number = self._by_name(label)
        if number is not None:
            return number
        if entry := _WORDNET_ID.match(label):
            return self._by_wordnet_id(entry["wnid"].lower())
        if any(title.isdecimal() for title in self.titles):
            return None  # then a number is a name, and not a position
        if whole_number(label) is not None:
            return self.numbered(label)
        return self._by_name(_LEADING_NUMBER.sub("", label))

    def numbered(self, text: str) -> int | None:
        """The class whose number is in `text`. None if that is no number, or is too large."""
        number = whole_number(text)
        if number is None or number >= self.count:
            return None
        return number

    def _by_name(self, word: str) -> int | None:
        word = normalise_name(word)
        numbers = self._numbers_by_word.get(word, set())
        if len(numbers) > 1:  # a class's title outranks another's synonym
            numbers = {number for number in numbers if normalise_name(self.titles[number]) == word}
        return next(iter(numbers)) if len(numbers) == 1 else None

    def _by_wordnet_id(self, wnid: str) -> int | None:
        if wnid in self._numbers_by_word:
            return self._by_name(wnid)
        # The model's names carry no ids, so look for what ImageNet calls this one.
        position = next((number for number, name in enumerate(imagenet_names()) if name.startswith(wnid)), None)
        if position is None or not self.titles:
            return None
        words = _synonyms(imagenet_names()[position])
        if self.count == _IMAGENET_CLASSES:
            own_title = normalise_name(self.titles[position])
            if own_title.startswith(normalise_name(words[0])):
                return position
        numbers = (self._by_name(word) for word in words)
        return next((number for number in numbers if number is not None), None)


def label_words(data: ImageSet) -> tuple[tuple[str, ...], np.ndarray]:
    """The labels that occur, as text, and for each image the index of its label among them."""
    assert data.labels is not None
    numbers, indices = np.unique(data.labels, return_inverse=True)
    words = tuple(data.names[number] if data.names else str(number) for number in numbers)
    return words, indices


def match(data: ImageSet, classes: Classes, mapping: Mapping[str, str]) -> dict[str, int | None]:
    """For each label, its class, `LEFT_OUT`, or None if nothing says which it is. The user's `mapping` comes first."""
    mapped = {normalise_name(label): _mapped_class(label, target, classes) for label, target in mapping.items()}
    words, _ = label_words(data)
    matches: dict[str, int | None] = {}
    first_number = _number_of_tench(data, words)
    for word in words:
        if normalise_name(word) in mapped:
            matches[word] = mapped[normalise_name(word)]
        elif classes.has_background and (number := whole_number(word)) is not None:
            matches[word] = _after_background(number, first_number)
        elif data.first_label:
            matches[word] = _counted_from_one(word, classes)
        elif _goes_by_order(data, classes):
            matches[word] = data.names.index(word)
        elif data.names:
            matches[word] = classes.find(word)
        else:
            matches[word] = classes.numbered(word)
    return matches


def _number_of_tench(data: ImageSet, words: Sequence[str]) -> int | None:
    """The number that ImageNet's labels start from in this data. None if the user has not said, and none shows it."""
    if data.first_label is not None:
        return data.first_label
    numbers = set(map(whole_number, words))
    if _IMAGENET_CLASSES in numbers:
        return 1
    return 0 if 0 in numbers else None


def _after_background(number: int, first_number: int | None) -> int | None:
    """The class of an ImageNet label, in a model whose class 0 is the background."""
    if first_number is None or number - first_number >= _IMAGENET_CLASSES:
        return None
    return number - first_number + 1


def _goes_by_order(data: ImageSet, classes: Classes) -> bool:
    """Whether the data's own numbering stands for a model that has as many classes, and no names for them."""
    return data.numbers_its_names and not classes.titles and classes.count == len(data.names)


def _counted_from_one(label: str, classes: Classes) -> int | None:
    """The class of a label whose numbers start at 1, as in `7` or `007.Parakeet`. A name that matches comes first."""
    number = whole_number(label)
    if number is None:
        leading = _LEADING_NUMBER.match(label)
        by_name = classes.find(label)
        if by_name is not None or leading is None:
            return by_name
        number = int(leading["number"])
    return number - 1 if 1 <= number <= classes.count else None


def _mapped_class(label: str, target: str, classes: Classes) -> int:
    """The class that the user means by `label=target`."""
    if target.lower() == SKIP:
        return LEFT_OUT
    number = classes.find(target) if whole_number(target) is None else classes.numbered(target)
    if number is None:
        or_name = ", a class name" if classes.titles else ""
        raise DataError(
            f"Cannot map {label!r} to {target!r}: the model has no one class like that. "
            f"Give a number from 0 to {classes.count - 1}{or_name}, or {SKIP}."
        )
    return number


def require_known(data: ImageSet, mapping: Mapping[str, str]) -> None:
    """Refuse a mapping with a label that the data lacks. Misspelt, it would change nothing, silently."""
    words: tuple[str, ...] = ()
    if data.labels is not None:
        words, _ = label_words(data)
    known = {normalise_name(word) for word in words}
    for label in mapping:
        if normalise_name(label) not in known:
            raise DataError(f"Cannot use the mapping. {unknown('label', label, words[:50])}")


def is_one_stray_folder(data: ImageSet, matches: Mapping[str, int | None]) -> bool:
    """Whether the only label is no class. Images zipped or uploaded in their folder, `holiday/*.jpg`, are like that."""
    return len(data.names) == 1 and matches[data.names[0]] is None


def assign(data: ImageSet, classes: Classes, mapping: Mapping[str, str], model: str) -> ImageSet:
    """`data` with the model's class numbers for labels, and with the classes' names where either knows them."""
    if data.is_matched:
        return data
    matches = {} if data.labels is None else match(data, classes, mapping)
    if not matches or is_one_stray_folder(data, matches):
        return _unlabelled(data, classes)
    unmatched = [word for word, number in matches.items() if number is None]
    if unmatched:
        raise DataError(unmatched_message(data, unmatched, classes, model))

    _, label_indices = label_words(data)
    labels = np.array(list(matches.values()), np.int64)[label_indices]
    kept = labels != LEFT_OUT
    if not kept.any():
        raise DataError(f"The mapping leaves out every image of {data.name}. Map at least one label to a class.")
    class_names = classes.titles or _class_names_from_data(data, matches, classes.count)
    labelled = replace(data, labels=labels, names=(), class_names=class_names, first_label=None, is_matched=True)
    account = _matching_account(data, matches, classes, mapping, left_out=int((~kept).sum()))
    labelled = labelled.with_account(Fact("Classes", account), notes=_doubts(data, matches, classes, mapping, model))
    return labelled if kept.all() else labelled.subset(np.flatnonzero(kept))


def _unlabelled(data: ImageSet, classes: Classes) -> ImageSet:
    notes = [f"{name!r} is no class of the model, so its images count as unlabelled." for name in data.names]
    facts = tuple(fact for fact in data.facts if fact.topic != "Labels")
    unlabelled = replace(data, labels=None, names=(), class_names=classes.titles, facts=facts, is_matched=True)
    return unlabelled.with_account(notes=[*notes, NO_LABELS])


def _matching_account(
    data: ImageSet, matches: Mapping[str, int | None], classes: Classes, mapping: Mapping[str, str], left_out: int
) -> str:
    """How the labels found their classes, with an example or two of each way."""
    mapped = {normalise_name(label) for label in mapping}
    examples: dict[str, list[str]] = {}
    for word, number in matches.items():
        if number is None or number == LEFT_OUT:
            continue
        title = classes.titles[number] if classes.titles else str(number)
        if normalise_name(word) in mapped:
            way = "by your mapping"
        elif classes.has_background and whole_number(word) is not None:
            way = "by ImageNet's number, after the model's background class"
        elif data.first_label and (whole_number(word) is not None or classes.find(word) is None):
            way = "by number, counted from 1"
        elif _goes_by_order(data, classes):
            way = "as the Dataset numbers them"
        elif whole_number(word) == number:
            way = "by number"
        else:
            way = "by WordNet id" if _WORDNET_ID.match(word) else "by name"
        target = f"class {number}" if title in (str(number), word) else f"class {number}, {title}"
        examples.setdefault(way, []).append(f"{word!r} is {target}")
    ways = [f"{len(shown):,} {way} ({'; '.join(shown[:2])})" for way, shown in examples.items()]
    text = f"Of {plural(len(matches), 'label')}, matched to the model's classes: {', '.join(ways)}."
    skipped = [repr(word) for word, number in matches.items() if number == LEFT_OUT]
    if skipped:
        text += f" Your mapping leaves out {join_truncated(skipped)}, with {plural(left_out, 'image')}."
    return text


def _doubts(
    data: ImageSet, matches: Mapping[str, int | None], classes: Classes, mapping: Mapping[str, str], model: str
) -> list[str]:
    """Warnings about labels that were matched by their numbers alone."""
    if mapping or data.first_label is not None or any(whole_number(word) != matches[word] for word in matches):
        return []
    numbers = set(matches.values())
    if classes.has_background:
        return []
    if classes.count == _IMAGENET_CLASSES + 1 and not classes.titles:
        text = f"{model} has 1,001 classes with no names, as ImageNet models have whose class 0 is the background."
        return [Message(text, Fix("if it is one, give its class names", "classes"))]
    if len(numbers) > 1 and numbers == set(range(1, len(numbers) + 1)):
        return [
            Message(
                f"The labels of {data.name} run from 1 to {len(numbers)}, and none is 0.",
                Fix("say that they are counted from 1", "first_label", "1"),
                Fix("from 0", "first_label", "0"),
            )
        ]
    if data.name.startswith("mnist:") and classes.titles == bundled.CLASSES["cifar10"]:
        return [f"{model} has the classes of CIFAR-10, and {data.name} holds digits. Choose cifar10:test as the data."]
    if data.class_names and classes.titles:
        places = [classes.find(name) for name in data.class_names]
        are_moved = any(place not in (None, number) for number, place in enumerate(places))
        if are_moved or set(places) == {None}:
            return [
                Message(
                    f"The classes of {data.name} ({join_truncated(list(data.class_names), 3)}) are not those of "
                    f"{model} ({join_truncated(list(classes.titles), 3)}), and its labels are matched by number.",
                    Fix("choose data of the model's own task"),
                    Fix("map the labels", "mapping"),
                )
            ]
    return []


def _class_names_from_data(data: ImageSet, matches: Mapping[str, int | None], count: int) -> tuple[str, ...]:
    """Names for a model that has none: the data set's own if they still apply, or else the labels that are words."""
    if data.class_names:
        none_renumbered = all(word == str(number) or number == LEFT_OUT for word, number in matches.items())
        return data.class_names if none_renumbered and len(data.class_names) == count else ()
    first_words: dict[int | None, str] = {}
    for word, number in matches.items():
        if whole_number(word) is None:
            first_words.setdefault(number, word)
    if not first_words:
        return ()
    return tuple(first_words.get(number, str(number)) for number in range(count))


def looks_counted_from_one(data: ImageSet, classes: Classes) -> bool:
    """Whether every label would find a class if their numbers were counted from 1, which the user has not said."""
    words, _ = label_words(data)
    if classes.has_background:
        return False
    return not data.first_label and all(_counted_from_one(word, classes) is not None for word in words)


def unmatched_message(data: ImageSet, words: list[str], classes: Classes, model: str) -> Message:
    """What to tell the user when the labels `words` match no class. It ends with where the labels came from."""
    origin = [fact.text for fact in data.facts if fact.topic == "Labels"]
    return Message(_unmatched_advice(data, words, classes, model), *origin, *data.notes)


def _unmatched_advice(data: ImageSet, words: list[str], classes: Classes, model: str) -> Message:
    class_count = plural(classes.count, "class")
    if classes.has_background and _number_of_tench(data, label_words(data)[0]) is None and words[0].isdecimal():
        return Message(
            f"{model} has a background class before ImageNet's, and the labels of {data.name} do not show whether they "
            "count it.",
            Fix("say that a tench is 0, as in PyTorch", "first_label", "0"),
            Fix("that it is 1, as in TensorFlow", "first_label", "1"),
        )
    if looks_counted_from_one(data, classes):
        return Message(
            f"{data.name} has the label {words[-1]}, but {model}'s {class_count} are numbered from 0 to "
            f"{classes.count - 1}. The labels seem to be counted from 1.",
            Fix("if they are, say so", "first_label", "1"),
        )
    if data.first_label and "0" in words:
        problem = f"{data.name} has the label 0, so its labels are not counted from 1."
        return Message(problem, Fix("count them from 0", "first_label", "0"))
    leave_out = Fix("leave it out", "mapping", f"{words[-1]}={SKIP}")
    if all(whole_number(word) is not None for word in words):
        return Message(
            f"{data.name} has the label {words[-1]}, but {model} has {class_count}. Check that the data is of the "
            "model's task.",
            Fix("then say which class each such label stands for", "mapping", f"{words[-1]}=CLASS"),
            leave_out,
        )
    if classes.titles:
        models_classes = f"{model}'s {class_count} ({join_truncated(list(classes.titles), 3)})"
    else:
        models_classes = f"{model}'s {class_count}, which have no names"
    labels = join_truncated([repr(word) for word in words])
    return Message(
        f"In {data.name}, {labels} cannot be matched to {models_classes}.",
        Fix("give the class names in order", "classes"),
        Fix("map each label", "mapping", f"{words[0]}=CLASS"),
        leave_out,
        "The Models page and `fuzzlens check` show what the model takes each for.",
    )
