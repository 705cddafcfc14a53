"""Whether a diff passes a user's CI, as `--fail-if-worse` asks."""

import numpy as np

from fuzzlens.diffs import sentences
from fuzzlens.diffs.results import ALL_CONDITIONS, DiffResults, Part
from fuzzlens.diffs.store import DiffStore
from fuzzlens.messages import Fix, Message
from fuzzlens.stats.paired import Verdict
from fuzzlens.sweep.store import why_unfinished
from fuzzlens.text import plural
from fuzzlens.views.junit import GateCheck, untested


def checks(store: DiffStore) -> list[GateCheck]:
    """A check for the clean images, all conditions together, each condition and each class.

    One fails if the new model is clearly worse there, whatever it gains elsewhere.
    """
    if reason := why_unfinished(store):
        return untested("diff", reason)
    results = DiffResults.require(store)
    if not results.losses and (reason := _why_nothing_could_fail(results)):
        return untested("diff", reason)
    losses = {part.topic: part for part in results.losses}
    return [
        *(_check(results, "diff.conditions", part.subject, part, losses) for part in results.subjects()),
        *(
            _check(results, "diff.classes", sentences.name(results, part), part, losses)
            for part in results.classes(ALL_CONDITIONS)
        ),
    ]


def _check(results: DiffResults, group: str, name: str, whole: Part, losses: dict[str | int, Part]) -> GateCheck:
    """The check of a subject or a class. A subject's loss may be in one severity or one class alone."""
    loss = losses.get(whole.topic)
    if loss is None:
        return GateCheck(group, name, sentences.sentence(results, whole), "passed")
    start = "Worse" if results.setup.is_labelled else "Different"
    return GateCheck(group, name, f"{start}: {sentences.sentence(results, loss)}", "failed")


def _why_nothing_could_fail(results: DiffResults) -> str | None:
    if "old" in results.guessing_models:
        return (
            "the old model is little better than guessing, so hardly any model could be worse. "
            "Check its labels and its preprocessing with `fuzzlens check`."
        )
    if (results.answers.predictions == results.setup.no_answer).all():
        return "both models gave NaN or infinity for every input. Check their weights."
    always_wrong = np.zeros_like(results.new_is_right)
    if results.compare_with(always_wrong).verdict == Verdict.NO_CLEAR_DIFFERENCE:
        fixes = [Fix("give more images", "images")]
        if results.setup.tolerance:
            fixes.append(Fix("a lower tolerance", "tolerance"))
        images = plural(results.images, "image")
        return Message(f"on {images} even a model that is always wrong would not be clearly worse.", *fixes)
    return None
