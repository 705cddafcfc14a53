"""Whether a scorecard passes a user's floors on its accuracy, as `--min-accuracy` asks."""

from collections.abc import Iterator, Sequence

from fuzzlens.errors import SettingsError
from fuzzlens.export.junit import GateCheck, untested
from fuzzlens.records import RunState
from fuzzlens.runs import ScorecardStore, Store, control
from fuzzlens.scorecards import wording
from fuzzlens.scorecards.intervals import Estimate
from fuzzlens.scorecards.results import Results, require_results
from fuzzlens.settings.floors import CLEAN_FLOOR, TRAFFIC_FLOOR, Floor, read_floors

_GROUP = "scorecard"
_ROUNDING = 1e-9  # 57 of 100 images must meet a floor of 57%


def why_unfinished(store: Store) -> str | None:
    """The reason for `untested` if the run has not been through all its images."""
    state = control.status(store).state
    if state == RunState.FINISHED:
        return None
    return f"the run is {state}, and a gate judges only a whole run. Let it finish, or give it fewer --images."


def checks(store: ScorecardStore, entries: Sequence[str]) -> list[GateCheck]:
    """A check for each accuracy that has a floor. Where several floors apply to one, the highest counts."""
    floors = read_floors(entries, store.settings.conditions, has_traffic=bool(store.traffic()))
    if not floors:
        raise SettingsError("No floor is given, so nothing could fail. Give one, such as 80% or clean=95%.")
    if reason := why_unfinished(store):
        return untested(_GROUP, reason)
    results = require_results(store)
    if not results.setup.is_labelled:
        return untested(_GROUP, "the images have no labels, and so no accuracy. Give labelled images.")
    by_name = {}
    for floor in sorted(floors, key=lambda floor: floor.accuracy):
        for name, where, accuracy in _accuracies(results, floor):
            is_below = accuracy.value < floor.accuracy - _ROUNDING
            relation = "below" if is_below else "which meets"
            measured = f"{accuracy.value:.2%} (95% interval: {wording.interval(accuracy)})"
            text = f"{where}, the accuracy is {measured}, {relation} the floor of {100 * floor.accuracy:.10g}%."
            by_name[name] = GateCheck.of(_GROUP, name, text, has_failed=is_below)
    return list(by_name.values())


def _accuracies(results: Results, floor: Floor) -> Iterator[tuple[str, str, Estimate]]:
    """Each accuracy that the floor applies to, after its name and the words that say where it was measured."""
    if floor.subject == CLEAN_FLOOR:
        yield CLEAN_FLOOR, "On the clean images", results.clean
    elif floor.subject == TRAFFIC_FLOOR:
        yield TRAFFIC_FLOOR, "In your traffic", results.expected(results.store.traffic())
    else:
        for severity in floor.severities:
            cell = results.cell(floor.subject, severity)
            yield f"{floor.subject}:{severity}", f"Under {floor.subject} at severity {severity}", cell.accuracy
