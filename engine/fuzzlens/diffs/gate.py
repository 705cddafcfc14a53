"""Whether a diff passes a user's CI, as `--fail-if-worse` asks."""

import numpy as np

from fuzzlens.diffs import summary, tables, wording
from fuzzlens.diffs.comparison import Verdict
from fuzzlens.diffs.results import ALL_CONDITIONS, Part, Results, require_results
from fuzzlens.export.junit import GateCheck, untested
from fuzzlens.runs import DiffStore
from fuzzlens.scorecards.gate import why_unfinished
from fuzzlens.text import plural


def checks(store: DiffStore) -> list[GateCheck]:
    """A check for the clean images, all conditions together, each condition and each class.

    One fails if the new model is clearly worse there, whatever it gains elsewhere.
    """
    if reason := why_unfinished(store):
        return untested("diff", reason)
    results = require_results(store)
    if not results.losses and (reason := _why_nothing_could_fail(results)):
        return untested("diff", reason)
    losses = {part.topic: part for part in results.losses}
    return [
        *(_check(results, "diff.conditions", part.subject, part, losses) for part in tables.subjects(results)),
        *(
            _check(results, "diff.classes", tables.name(results, part), part, losses)
            for part in results.classes(ALL_CONDITIONS)
        ),
    ]


def _check(results: Results, group: str, name: str, whole: Part, losses: dict[str | int, Part]) -> GateCheck:
    """The check of a subject or a class. A subject's loss may be in one severity or one class alone."""
    loss = losses.get(whole.topic)
    if loss is None:
        return GateCheck(group, name, wording.sentence(results, whole), "passed")
    start = "Worse" if results.setup.is_labelled else "Different"
    return GateCheck(group, name, f"{start}: {wording.sentence(results, loss)}", "failed")


def _why_nothing_could_fail(results: Results) -> str | None:
    if "old" in summary.guessing_models(results):
        return (
            "the old model is little better than guessing, so hardly any model could be worse. "
            "Check its labels and its preprocessing with `fuzzlens check`."
        )
    if (results.answers.predictions == results.setup.no_answer).all():
        return "both models gave NaN or infinity for every input. Check their weights."
    always_wrong = np.zeros_like(results.new_is_right)
    if results.compare_with(always_wrong).verdict == Verdict.NO_CLEAR_DIFFERENCE:
        advice = "Give more images, or a lower --tolerance." if results.setup.tolerance else "Give more images."
        images = plural(results.images, "image")
        return f"on {images} even a model that is always wrong would not be clearly worse. {advice}"
    return None
