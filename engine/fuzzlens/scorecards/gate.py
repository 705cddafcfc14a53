"""Whether a scorecard passes a user's floors on its accuracy, as `--min-accuracy` asks."""

from collections.abc import Iterator, Sequence

import numpy as np

from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.runs import gate, pins
from fuzzlens.runs.gate import Evidence, NothingTested
from fuzzlens.scorecards.entries import CLEAN_FLOOR, TRAFFIC_FLOOR, Floor, read_floors
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.stats.intervals import Estimate, interval
from fuzzlens.sweep.store import CLEAN
from fuzzlens.views.junit import GateCheck

_GROUP = "scorecard"
_ROUNDING = 1e-9  # 57 of 100 images must meet a floor of 57%


def checks(store: ScorecardStore, entries: Sequence[str]) -> list[GateCheck]:
    """A check for each accuracy that has a floor. Where several floors apply to one, the highest counts."""
    floors = read_floors(entries, store.settings.conditions, has_traffic=bool(store.traffic()))
    if not floors:
        raise SettingsError("No floor is given, so nothing could fail. Give one, such as 80% or clean=95%.")
    return gate.of_run(store, lambda: _evidence(ScorecardResults.require(store), floors))


def _evidence(results: ScorecardResults, floors: Sequence[Floor]) -> Evidence:
    if not results.setup.is_labelled:
        raise NothingTested("the images have no labels, and so no accuracy. Give labelled images.")
    has_a_floor = any(floor.accuracy > 0 for floor in floors)
    is_about_clean = all(floor.subject == CLEAN_FLOOR for floor in floors)
    if results.set_aside and not is_about_clean:
        raise NothingTested("its focus left some conditions with only a few images. Measure a scorecard without one.")
    measured_classes = np.flatnonzero(results.images_by_class[:, CLEAN]).tolist()
    return Evidence(
        checks=_against_floors(results, floors),
        scope=pins.scope_of(results.store),
        classes=results.clean_accuracy.labels if is_about_clean else measured_classes,
        more_classes=Fix("measure more images", "images"),
        answers=np.unique(results.clean_answers.predictions).tolist(),
        why_it_could_not_fail=None if has_a_floor else "no accuracy is below a floor of 0. Give a higher one.",
    )


def _against_floors(results: ScorecardResults, floors: Sequence[Floor]) -> list[GateCheck]:
    by_name = {}
    for floor in sorted(floors, key=lambda floor: floor.accuracy):
        for name, where, accuracy in _accuracies(results, floor):
            is_below = accuracy.value < floor.accuracy - _ROUNDING
            relation = "below" if is_below else "which meets"
            measured = f"{accuracy.value:.2%} (95% interval: {interval(accuracy)})"
            text = f"{where}, the accuracy is {measured}, {relation} the floor of {100 * floor.accuracy:.10g}%."
            by_name[name] = GateCheck.of(_GROUP, name, text, has_failed=is_below)
    return list(by_name.values())


def _accuracies(results: ScorecardResults, floor: Floor) -> Iterator[tuple[str, str, Estimate]]:
    """Each accuracy that the floor applies to, after its name and the words that say where it was measured."""
    if floor.subject == CLEAN_FLOOR:
        yield CLEAN_FLOOR, "On the clean images", results.clean
    elif floor.subject == TRAFFIC_FLOOR:
        yield TRAFFIC_FLOOR, "In your traffic", results.expected(results.store.traffic())
    else:
        for severity in floor.severities:
            cell = results.cell(floor.subject, severity)
            where = f"Under {floor.subject}{cell.condition.at(severity)}"
            yield f"{floor.subject}:{cell.severity}", where, cell.accuracy
