"""A campaign's headline, state and coverage in words."""

from collections.abc import Mapping

from fuzzlens.records import Progress, RunState, Setup
from fuzzlens.runs.control import Status
from fuzzlens.runs.counts import Counts
from fuzzlens.settings.criteria import CriterionSettings, NbcSettings
from fuzzlens.text import plural


def headline(progress: Progress | Counts, refereed: bool) -> str:
    """What a campaign found, as in `12 confirmed findings`."""
    if refereed:
        return plural(progress.confirmed, "confirmed finding")
    findings = plural(progress.findings, "finding")
    if progress.confirmed:
        return f"{findings}, {progress.confirmed:,} confirmed by you"
    return f"{findings}, unchecked"


def counts_sentence(counts: Counts) -> str:
    """The headline, and then the findings that are listed but do not count."""
    text = headline(counts, counts.refereed)
    if not counts.doubtful:
        return text
    return f"{text}, and {counts.doubtful:,} {'doubtful' if counts.refereed else 'rejected'}"


def coverage_text(spelling: str, value: float, cells: Mapping[str, int]) -> tuple[str, str]:
    """A criterion's value and its count: `43.2%` and `102 of 236 neurons`.

    `cells` holds the number of cells of each criterion that is a share. Any other has a plain number for its value,
    and only its unit for its count.
    """
    unit = _unit(CriterionSettings.parse_stored(spelling))
    if spelling in cells:
        total = cells[spelling]
        return f"{value:.1%}", f"{round(value * total):,} of {total:,} {unit}"
    if value == int(value):
        return f"{value:,.0f}", unit
    return f"{value:,.4g}", unit


def _unit(criterion: CriterionSettings) -> str:
    if not criterion.is_known:
        return "cells"
    if isinstance(criterion, NbcSettings) and criterion.corners == "both":
        return "neurons"
    return criterion.unit


def state_sentence(status: Status) -> str:
    """What became of a run of any kind. It is empty while the run is active."""
    by_state = {
        RunState.FINISHED: status.reason,
        RunState.PAUSED: f"Paused. Resume carries on from exactly here. {status.reason}".strip(),
        RunState.STOPPED: f"Stopped. What it found is kept. {status.reason}".strip(),
        RunState.INTERRUPTED: "The worker ended unexpectedly. Nothing shown here is lost, and Resume carries on.",
        RunState.FAILED: f"The run failed: {status.reason.rstrip('.')}.",
    }
    return by_state.get(status.state, "")


def outcome_sentence(status: Status, progress: Progress, setup: Setup | None) -> str:
    """What became of a campaign that is not active, and what it found."""
    state = state_sentence(status)
    if setup is None or not progress.inputs:
        return state
    found = f"{headline(progress, bool(setup.referee))} from {plural(progress.inputs, 'input')}"
    if setup.seeds:
        found += f"; {progress.seeds_broken:,} of {plural(setup.seeds, 'seed')} broke"
    return f"{state} {found}."


def wrong_seeds_sentence(setup: Setup) -> str:
    verb = "was" if setup.wrong_seeds == 1 else "were"
    return f"{plural(setup.wrong_seeds, 'seed')} {verb} already misclassified, and set aside."
