"""The lowest accuracies with which a scorecard passes a user's CI."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.scorecards.traffic import as_entries
from fuzzlens.settings.base import unknown
from fuzzlens.settings.ladders import MAX_SEVERITY
from fuzzlens.settings.numbers import read_share

CLEAN_FLOOR = "clean"
TRAFFIC_FLOOR = "traffic"
_ENTRY = re.compile(r"((?P<subject>[^:=]+)(:(?P<mildest>\d)(\.\.(?P<harshest>\d))?)?=)?(?P<share>[^=:]+)")


@dataclass(frozen=True)
class Floor:
    """The lowest `accuracy`, from 0 to 1, that is allowed for a `subject`.

    The subject is a condition, at each of its `severities`, or `CLEAN_FLOOR`, or `TRAFFIC_FLOOR`.
    """

    subject: str
    severities: range
    accuracy: float


def as_floors(value: Any) -> Any:
    """A number, one entry, or a table such as `{"fog": 0.7}`, as a list of entries."""
    entries = [value] if isinstance(value, int | float) else as_entries(value)
    if isinstance(entries, list | tuple):
        return [str(entry) for entry in entries]
    return entries


def read_floors(entries: Iterable[str], conditions: Sequence[str], *, has_traffic: bool) -> list[Floor]:
    """The floors in entries such as `80%`, `clean=0.95` or `fog:1..3=80%`, for a scorecard of `conditions`."""
    floors = []
    for entry in entries:
        floors += _read_entry(entry, conditions)
    if not has_traffic and any(floor.subject == TRAFFIC_FLOOR for floor in floors):
        raise SettingsError(
            "There is a floor for the traffic, but no traffic.", Fix("give it too", "traffic", "fog=10%")
        )
    return floors


def _read_entry(entry: str, conditions: Sequence[str]) -> list[Floor]:
    parts = _ENTRY.fullmatch("".join(entry.split()))
    if parts is None:
        raise SettingsError(f"Cannot read the floor {entry!r}. Write it as 80%, clean=95%, fog=70% or fog:1..3=80%.")
    try:
        accuracy = read_share(parts["share"])
    except ValueError as error:
        raise SettingsError(f"Cannot use the floor {entry!r}: {error}.") from None
    mildest = int(parts["mildest"] or 1)
    harshest = int(parts["harshest"] or parts["mildest"] or MAX_SEVERITY)
    if not 1 <= mildest <= harshest <= MAX_SEVERITY:
        raise SettingsError(f"Cannot use the floor {entry!r}. Give severities from 1 to 5, the mildest first.")
    severities = range(mildest, harshest + 1)
    if parts["subject"] is None:
        return [Floor(subject, severities, accuracy) for subject in (CLEAN_FLOOR, *conditions)]
    subject = parts["subject"].lower()
    subjects = (CLEAN_FLOOR, TRAFFIC_FLOOR, *conditions)
    if subject not in subjects:
        raise SettingsError(f"{unknown('condition', subject, subjects)} A floor can name only what is measured.")
    if parts["mildest"] and subject not in conditions:
        raise SettingsError(f"Cannot use the floor {entry!r}. Only a condition has severities, so leave them out.")
    return [Floor(subject, severities, accuracy)]
