"""A selection of findings: its filters in words, and the part of it that weaknesses are made of."""

from collections.abc import Iterable
from dataclasses import replace

from fuzzlens.records import Setup
from fuzzlens.runs import Findings, Selection
from fuzzlens.runs.weakness_groups import counted_verdicts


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


def without_doubtful(findings: Findings, selection: Selection) -> Selection:
    """The selected findings that count. It is all of them if verdicts were chosen, or if every one is doubtful."""
    counted = replace(selection, verdicts=["confirmed", "unchecked", "waiting"])
    if selection.verdicts or findings.count(counted) == 0:
        return selection
    return counted


def as_weaknesses(findings: Findings, setup: Setup, selection: Selection) -> Selection:
    """The selected findings that make weaknesses. If there are none yet, it is the next best, to show meanwhile."""
    counted = replace(selection, verdicts=counted_verdicts(setup))
    if selection.verdicts or findings.count(counted) == 0:
        return without_doubtful(findings, selection)
    return counted
