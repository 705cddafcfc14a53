"""The one rule of every gate.

A gate passes only if its run finished, tested every class and nearly every image that it was given, could have failed,
and stayed within the user's limits.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from fuzzlens.loading.scope import Scope
from fuzzlens.messages import Fix, Message
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.store import Store
from fuzzlens.settings.data_options import SKIP
from fuzzlens.text import join_truncated, plural
from fuzzlens.views.junit import GateCheck, untested

_MOST_LOST = 0.05  # of the images


class NothingTested(Exception):
    """A run has nothing to measure. Its text follows "because", and ends with advice."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a finished run can show for itself. No field has a default, so no kind of gate passes by saying nothing.

    Attributes:
        checks: its results against the user's limits.
        classes: the classes that it tested. `more_classes` is how a user gets it to test the others.
        answers: the different classes that the model gave.
        why_it_could_not_fail: what follows "because", if no model could have failed `checks`.
    """

    checks: list[GateCheck]
    scope: Scope
    classes: Collection[int]
    more_classes: Fix
    answers: Collection[object]
    why_it_could_not_fail: str | None


def of_run(store: Store, gather: Callable[[], Evidence]) -> list[GateCheck]:
    """The checks of a stored run's gate. `gather` is called only if the run has finished."""
    state = control.status(store).state
    if state == RunState.FINISHED:
        return decide(store.kind, gather)
    advice = "Start it again" if state == RunState.STOPPED else "Let it finish"
    text = f"The run is {state}, and a gate judges only a whole run. {advice}."
    return [GateCheck(store.kind, "the run finished", text, "failed")]


def decide(group: str, gather: Callable[[], Evidence]) -> list[GateCheck]:
    """The checks of a gate whose work is done: those of the evidence, after one for each thing that it lacks."""
    try:
        evidence = gather()
    except NothingTested as reason:
        return untested(group, reason.args[0])
    gaps = {
        "nearly every image was tested": _lost_images(evidence.scope),
        "every class was tested": _missed_classes(evidence),
        "the model tells images apart": _one_answer(evidence),
    }
    if not any(check.outcome == "failed" for check in evidence.checks):
        gaps["the gate could have failed"] = _could_not_fail(evidence)
    return [GateCheck(group, name, text, "failed") for name, text in gaps.items() if text] + evidence.checks


def _could_not_fail(evidence: Evidence) -> str | None:
    reason = evidence.why_it_could_not_fail if evidence.checks else "it has no limit. Give it one."
    return Message("The gate could not have failed, because", reason) if reason else None


def _lost_images(scope: Scope) -> str | None:
    given = scope.read + scope.lost
    if scope.lost <= _MOST_LOST * given:
        return None
    return (
        f"{scope.lost:,} of the {plural(given, 'image')} could not be read, and were not tested "
        f"({scope.first_lost}). Restore those files, or remove them."
    )


def _missed_classes(evidence: Evidence) -> str | None:
    scope = evidence.scope
    tested = set(evidence.classes) - set(scope.lost_classes)
    missed = [label for label, number in scope.classes.items() if number not in tested]
    if not missed:
        return None
    return Message(
        f"Of {plural(len(scope.classes), 'class')}, {len(missed):,} went untested: "
        f"{join_truncated([repr(label) for label in missed])}.",
        Fix("check that the data has images of each"),
        evidence.more_classes,
        Fix("leave a class out", "mapping", f"{missed[0]}={SKIP}"),
    )


def _one_answer(evidence: Evidence) -> str | None:
    if len(set(evidence.answers)) > 1:
        return None
    return (
        "The model gave the same answer for every unchanged image, as one that ignores its input would. "
        "Check its weights with `fuzzlens check`, and test it on images of several classes."
    )
