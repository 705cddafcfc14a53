"""Whether a diff passes a user's CI, as `--fail-if-worse` asks."""

import numpy as np

from fuzzlens.diffs import sentences
from fuzzlens.diffs.results import ALL_CONDITIONS, DiffResults, Part
from fuzzlens.diffs.store import NEW, DiffStore
from fuzzlens.messages import Fix, Message
from fuzzlens.runs import gate, pins
from fuzzlens.runs.gate import Evidence
from fuzzlens.settings.data_options import SKIP
from fuzzlens.stats.intervals import wilson
from fuzzlens.text import join_truncated, plural
from fuzzlens.views.junit import GateCheck

_ENOUGH_TO_SEE = 8  # right answers of the old model. A new one that gives half as many has not lost the class.
_HARDLY_KNOWN = 2 / 3  # a class on which the old model is clearly below this accuracy has little to lose


def checks(store: DiffStore) -> list[GateCheck]:
    """A check for the clean images, all conditions together, each condition and each class.

    One fails if the new model is clearly worse there, whatever it gains elsewhere.
    """
    return gate.of_run(store, lambda: _evidence(DiffResults.require(store)))


def _evidence(results: DiffResults) -> Evidence:
    losses = {part.topic: part for part in results.losses}
    of_subjects = [_check(results, "diff.conditions", part.subject, part, losses) for part in results.subjects()]
    of_classes = [
        _check(results, "diff.classes", sentences.name(results, part), part, losses)
        for part in results.classes(ALL_CONDITIONS)
    ]
    return Evidence(
        checks=of_subjects + of_classes,
        scope=pins.scope_of(results.store),
        classes=np.unique(results.answers.labels).tolist(),
        more_classes=Fix("compare more images", "images"),
        answers=np.unique(results.clean_answers.predictions[..., NEW]).tolist(),
        why_it_could_not_fail=None if losses else _why_it_could_not_fail(results),
    )


def _check(results: DiffResults, group: str, name: str, whole: Part, losses: dict[str | int, Part]) -> GateCheck:
    """The check of a subject or a class. A subject's loss may be in one severity or one class alone."""
    loss = losses.get(whole.topic)
    if loss is None:
        return GateCheck(group, name, sentences.sentence(results, whole), "passed")
    start = "Worse" if results.setup.is_labelled else "Different"
    return GateCheck(group, name, f"{start}: {sentences.sentence(results, loss)}", "failed")


def _why_it_could_not_fail(results: DiffResults) -> str | None:
    if "old" in results.guessing_models:
        return (
            "the old model is little better than guessing, so hardly any model could be worse. "
            "Check its labels and its preprocessing with `fuzzlens check`."
        )
    if (results.answers.predictions == results.setup.no_answer).all():
        return "both models gave NaN or infinity for every input. Check their weights."
    fixes = [Fix("give more images", "data")]
    if results.setup.tolerance:
        fixes.append(Fix("a lower tolerance", "tolerance"))
    images = plural(len(results.clean_answers), "image")
    is_noticed, guarded = _if_always_wrong(results)
    if not is_noticed:
        return Message(f"on {images} even a model that is always wrong would not be clearly worse.", *fixes)
    unguarded = sorted(set(results.answers.labels.tolist()) - guarded)
    exposed = [results.setup.class_name(label) for label in unguarded if _may_be_lost(results, label)]
    if not exposed:
        return None
    if results.setup.is_labelled:
        fixes.append(Fix("leave that class out", "mapping", f"{exposed[0]}={SKIP}"))
    names = join_truncated([repr(name) for name in exposed])
    return Message(f"on {images} a model that had lost a whole class ({names}) would not be clearly worse.", *fixes)


def _if_always_wrong(results: DiffResults) -> tuple[bool, set[int]]:
    """Whether a new model that is always wrong would be clearly worse anywhere, and the classes in which it would."""
    comparison = results.if_always_wrong()
    by_class = (comparison.classes, *comparison.classes_under.values())
    guarded = {label for changes in by_class for label, change in changes.items() if change.is_worse}
    return any(change.is_worse for change in comparison.changes), guarded


def _may_be_lost(results: DiffResults, label: int) -> bool:
    """Whether a class that has too few images for a clear difference could have been lost unseen."""
    labels = results.clean_pairs.labels
    is_own = labels == label
    if not results.setup.is_labelled and is_own.mean() < 0.5 / len(np.unique(labels)):
        return False  # without labels, a rare class is only a stray answer of the old model
    old = int(results.clean_pairs.old[is_own].sum())
    new = int(results.clean_pairs.new[is_own].sum())
    has_little_to_lose = wilson(old, int(is_own.sum())).high < _HARDLY_KNOWN
    return new < old / 2 or (old < _ENOUGH_TO_SEE and not has_little_to_lose)
