"""A campaign's headline, state and coverage in words."""

from collections.abc import Iterable, Mapping

from fuzzlens.campaign.counts import Counts
from fuzzlens.campaign.selection import Selection
from fuzzlens.messages import Message
from fuzzlens.records import Progress, Setup
from fuzzlens.runs.control import Status
from fuzzlens.runs.progress import state_sentence
from fuzzlens.settings.criteria import CriterionSettings, NbcSettings
from fuzzlens.text import join_truncated, plural

NOT_A_RATE = "A search goes where the model is weakest, so its counts do not say how often the model fails."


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
    if counts.refereed:
        others = {"waiting": counts.waiting, "unchecked": counts.unchecked, "doubtful": counts.doubtful}
    else:
        others = {"rejected": counts.doubtful}
    listed = [f"{count:,} {name}" for name, count in others.items() if count]
    if not listed:
        return text
    return f"{', '.join([text, *listed[:-1]])}, and {listed[-1]}"


def weaknesses_text(count: int) -> str:
    return "1 weakness" if count == 1 else f"{count:,} weaknesses"


def with_weaknesses(count: int, findings_text: str) -> str:
    """A headline with the weaknesses in front, as in `5 weaknesses in 12 confirmed findings`."""
    return f"{weaknesses_text(count)} in {findings_text}"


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


def outcome_sentence(status: Status, progress: Progress, setup: Setup | None, weaknesses: int | None = None) -> str:
    """What became of a campaign that is not active, and what it found. `weaknesses` is their number."""
    state = state_sentence(status)
    if setup is None or not progress.inputs:
        return state
    found = f"{headline(progress, bool(setup.referee))} from {plural(progress.inputs, 'input')}"
    if weaknesses:
        found = with_weaknesses(weaknesses, found)
    if setup.seeds:
        found += f"; {progress.seeds_broken:,} of {plural(setup.seeds, 'seed')} broke"
    return Message(state, f"{found}.")


def wrong_seeds_sentence(setup: Setup) -> str:
    verb = "was" if setup.wrong_seeds == 1 else "were"
    return f"{plural(setup.wrong_seeds, 'seed')} {verb} already misclassified, and set aside."


def untested_sentence(untested: Mapping[int, str], setup: Setup) -> str:
    """As in `Untested: sea (no seed).` Empty if every class was tested."""
    parts = []
    for reason in dict.fromkeys(untested.values()):
        names = [setup.class_name(label) for label in sorted(untested) if untested[label] == reason]
        parts.append(f"{join_truncated(names)} ({reason})")
    return f"Untested: {'; '.join(parts)}." if parts else ""


def filter_phrases(selection: Selection, setup: Setup) -> list[str]:
    """A phrase for each filter that is set, as in `true class 3 or 5`. The order of the findings is no filter."""
    wanted_by_title: dict[str, Iterable[object]] = {
        "true class": [setup.class_name(label) for label in selection.labels],
        "predicted class": [setup.class_name(prediction) for prediction in selection.predictions],
        "made with": selection.mutators,
        "needing just": [" and ".join(selection.needs)] if selection.needs else [],
        "verdict": selection.verdicts,
        "cause": selection.causes,
        "seed": selection.seeds,
    }
    phrases = []
    for title, wanted in wanted_by_title.items():
        if wanted:
            phrases.append(f"{title} {' or '.join(map(str, wanted))}")
    if selection.reviewed is not None:
        phrases.append("reviewed by a person" if selection.reviewed else "not reviewed by a person")
    if selection.region:
        phrases.append("in one part of the map")
    return phrases
