"""Which of a model's outputs each of a suite's labels means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fuzzlens.data import ImageSet, labels
from fuzzlens.data.class_names import are_same_classes
from fuzzlens.errors import DataError
from fuzzlens.messages import Fix, Message
from fuzzlens.records import Fact
from fuzzlens.settings.data_options import SKIP
from fuzzlens.suites.file import Suite
from fuzzlens.text import distinct, join_truncated, normalise_name, plural


@dataclass(frozen=True)
class LabelMatching:
    """A suite's labels in a model's terms.

    Attributes:
        outputs: the output of each label that occurs, except those that the user's mapping skips.
        names: what to call each output: the suite's name for it where there is one.
    """

    outputs: dict[str, int]
    names: list[str]
    facts: list[Fact]


def match_labels(suite: Suite, count: int, own_names: Sequence[str], mapping: Mapping[str, str]) -> LabelMatching:
    """Match by name, for a model with `count` outputs. `own_names` is empty if it has no names for them."""
    frozen = suite.manifest.classes
    classes = labels.Classes(count, own_names)
    are_numbers = all(name.isdecimal() for name in frozen)
    facts = []
    if not own_names and not are_numbers and not mapping and count == len(frozen):
        text: str = Message(
            f"The model has no class names, so its outputs are taken to be in the old model's order "
            f"({join_truncated(frozen, 3)}).",
            Fix("to confirm or correct that, give its names", "classes"),
        )
        facts.append(Fact("Classes", text, doubtful=True))
        classes = labels.Classes(count, frozen)
    elif are_numbers and (count != len(frozen) or any(not title.isdecimal() for title in classes.titles)):
        own = f" ({join_truncated(list(classes.titles), 3)})" if classes.titles else ""
        text = (
            f"The suite has {plural(len(frozen), 'class')} with no names, which are matched by number to the model's "
            f"{count:,}{own}. Check that the model is of the suite's task."
        )
        facts.append(Fact("Classes", text, doubtful=not mapping))

    found = _find(frozen, classes, mapping)
    occurring = dict.fromkeys(case.label for case in suite.manifest.cases)
    if unmatched := [label for label in occurring if found[label] is None]:
        raise DataError(_unmatched_message(suite, unmatched, classes))
    matched = {label: output for label, output in found.items() if output is not None and output != labels.LEFT_OUT}
    names = distinct(classes.titles) or [str(number) for number in range(count)]
    for label, output in reversed(matched.items()):
        names[output] = label
    outputs = {label: matched[label] for label in occurring if label in matched}
    if skipped := sum(case.label not in outputs for case in suite.manifest.cases):
        facts.append(Fact("Left out", f"Your mapping leaves out {plural(skipped, 'case')}.", doubtful=True))
    way = "number" if are_numbers else "name"
    facts.append(Fact("Classes", f"The suite's labels are matched to the model's classes by {way}."))
    return LabelMatching(outputs, names, facts)


def _find(frozen: list[str], classes: labels.Classes, mapping: Mapping[str, str]) -> dict[str, int | None]:
    """For each of the suite's classes, the model's output, `LEFT_OUT`, or None. The user's `mapping` comes first."""
    as_data = ImageSet("the suite", np.empty(0), np.arange(len(frozen)), names=tuple(frozen))
    labels.require_known(as_data, mapping)
    found = labels.match(as_data, classes, mapping)
    # A name that occurs twice, as ImageNet's crane does, has its number added in a suite. Only its place finds it.
    if are_same_classes(frozen, distinct(classes.titles)):
        mapped = {normalise_name(label) for label in mapping}
        found |= {label: place for place, label in enumerate(frozen) if normalise_name(label) not in mapped}
    return found


def _unmatched_message(suite: Suite, unmatched: list[str], classes: labels.Classes) -> str:
    own = f" ({join_truncated(list(classes.titles), 3)})" if classes.titles else ", which have no names"
    return Message(
        f"In {suite.name}, {join_truncated([repr(label) for label in unmatched])} cannot be matched to the model's "
        f"{plural(classes.count, 'class')}{own}.",
        Fix("give the model's class names in order", "classes"),
        Fix("map each label", "mapping", f"{unmatched[0]}=CLASS"),
        Fix("leave its cases out", "mapping", f"{unmatched[0]}={SKIP}"),
    )
