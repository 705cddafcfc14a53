"""Which class of the new model is which class of the old one."""

from collections.abc import Sequence
from dataclasses import dataclass

from fuzzlens.data.class_names import are_same_classes
from fuzzlens.data.labels import Classes
from fuzzlens.errors import ModelError
from fuzzlens.messages import Fix, Message
from fuzzlens.records import Fact
from fuzzlens.text import join_truncated, plural

_TOPIC = "Matching"


@dataclass(frozen=True)
class ClassMatching:
    """The classes of both models in one list: the old model's, and then those that only the new one has.

    Attributes:
        names: empty if neither model has any.
        of_new: for each output of the new model, its place in that list.
    """

    count: int
    names: tuple[str, ...]
    of_new: list[int]
    facts: list[Fact]


def match_classes(old_count: int, old: Sequence[str], new_count: int, new: Sequence[str]) -> ClassMatching:
    """Match by name. `old` and `new` are the models' class names, and are empty for a model that has none."""
    if all(name.isdecimal() for name in (*old, *new)) and (old or new):
        old = old or [str(number) for number in range(old_count)]
        new = new or [str(number) for number in range(new_count)]
    if not (old and new):
        return _by_position(old_count, old, new_count, new)
    if are_same_classes(Classes(old_count, old).titles, Classes(new_count, new).titles):
        fact = Fact(_TOPIC, "The two models have the same classes, in the same order.")
        return ClassMatching(old_count, tuple(old), list(range(new_count)), [fact])
    return _by_name(old, new)


def _by_position(old_count: int, old: Sequence[str], new_count: int, new: Sequence[str]) -> ClassMatching:
    unnamed = "new" if old else "old"
    names_field = "new_classes" if old else "classes"
    if old_count != new_count:
        raise ModelError(
            f"The old model has {plural(old_count, 'class')} and the new one {new_count:,}, so they can be matched "
            "only by name.",
            Fix(f"give the {unnamed} model's class names in the order of its outputs", names_field),
        )
    if old or new:
        text: str = Message(
            f"The {unnamed} model has no class names, so its outputs are taken to be in the other's order.",
            Fix("to confirm or correct that, give its names", names_field),
        )
    else:
        text = "Neither model has class names, so their outputs are matched by number."
    fact = Fact(_TOPIC, text, doubtful=bool(old or new))
    return ClassMatching(old_count, tuple(old or new), list(range(new_count)), [fact])


def _by_name(old: Sequence[str], new: Sequence[str]) -> ClassMatching:
    old_classes = Classes(len(old), old)
    names = list(old)
    of_new = []
    for name in new:
        place = old_classes.find(name)
        if place is None:
            place = len(names)
            names.append(name)
        of_new.append(place)

    titles = Classes(len(names), names).titles
    only_new = list(titles[len(old) :])
    only_old = [titles[place] for place in sorted(set(range(len(old))) - set(of_new))]
    if len(only_new) == len(new):
        raise ModelError(
            f"The old model's classes ({join_truncated(only_old, 3)}) have no name in common with the new one's "
            f"({join_truncated(only_new, 3)}).",
            Fix("if they are the same classes, name them alike", "new_classes"),
        )
    shared = plural(len(old) - len(only_old), "class")
    facts = [Fact(_TOPIC, f"The two models' outputs are matched by name, and they share {shared}.")]
    for model, other, own in (("old", "new", only_old), ("new", "old", only_new)):
        if own:
            text = Message(
                f"Only the {model} model has {join_truncated([repr(name) for name in own])}, so the {other} one is "
                "wrong on every image of such a class.",
                Fix("leave those images out", "mapping", "LABEL=skip"),
                Fix("if a class was only renamed, give its old name", "new_classes"),
            )
            facts.append(Fact(_TOPIC, text, doubtful=True))
    return ClassMatching(len(names), tuple(names), of_new, facts)
