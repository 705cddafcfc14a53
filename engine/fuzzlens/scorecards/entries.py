"""Entries such as `fog:1..3=80%`: the shares of a user's traffic, and the floors of their gate."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.settings.base import unknown
from fuzzlens.settings.ladders import MAX_SEVERITY
from fuzzlens.settings.numbers import read_share

CLEAN_FLOOR = "clean"
TRAFFIC_FLOOR = "traffic"
_ENTRY = re.compile(r"((?P<subject>[^:=]+)(:(?P<mildest>\d)(\.\.(?P<harshest>\d))?)?=)?(?P<share>[^=:]+)")
_ROUNDING = 1e-9  # ten shares of 10% add up to slightly more or less than 1


@dataclass(frozen=True)
class TrafficShare:
    """The share of all images, from 0 to 1, that have one condition. It is spread evenly over its severities."""

    condition: str
    mildest: int
    harshest: int
    share: float

    @property
    def severities(self) -> range:
        return range(self.mildest, self.harshest + 1)

    @property
    def spelling(self) -> str:
        """The text that `read_traffic` turns back into this."""
        severities = f"{self.mildest}..{self.harshest}" if self.mildest < self.harshest else f"{self.mildest}"
        return f"{self.condition}:{severities}={100 * self.share:.10g}%"


def as_entries(value: Any) -> Any:
    """One entry, or a table such as `{"fog": 0.1}`, as a list of entries."""
    if isinstance(value, Mapping):
        return [f"{condition}={share}" for condition, share in value.items()]
    return [value] if isinstance(value, str) else value


def read_traffic(entries: Iterable[str], conditions: Sequence[str]) -> list[TrafficShare]:
    """The shares in entries such as `fog=10%`, `fog:2=0.05` or `fog:1..3=5%`, each about one of `conditions`."""
    shares = [_read_traffic_share(entry, conditions) for entry in entries]
    total = sum(item.share for item in shares)
    if total > 1 + _ROUNDING:
        raise SettingsError(f"The traffic's shares add up to {100 * total:.4g}%. Lower them to 100% or less.")
    return shares


def _read_traffic_share(entry: str, conditions: Sequence[str]) -> TrafficShare:
    examples = "fog=10%, fog:2=5% or fog:1..3=5%"
    if "=" not in entry:
        raise SettingsError(f"Cannot read the traffic {entry!r}. Write it as {examples}.")
    condition, severities, share = _read_entry(entry, "traffic", examples)
    if condition not in conditions:
        raise SettingsError(f"{unknown('condition', condition, conditions)} Traffic can name only those measured.")
    return TrafficShare(condition, severities[0], severities[-1], share)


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
        floors += _read_floor(entry, conditions)
    if not has_traffic and any(floor.subject == TRAFFIC_FLOOR for floor in floors):
        raise SettingsError(
            "There is a floor for the traffic, but no traffic.", Fix("give it too", "traffic", "fog=10%")
        )
    return floors


def _read_floor(entry: str, conditions: Sequence[str]) -> list[Floor]:
    subject, severities, accuracy = _read_entry(entry, "floor", "80%, clean=95%, fog=70% or fog:1..3=80%")
    if not subject:
        return [Floor(subject, severities, accuracy) for subject in (CLEAN_FLOOR, *conditions)]
    subjects = (CLEAN_FLOOR, TRAFFIC_FLOOR, *conditions)
    if subject not in subjects:
        raise SettingsError(f"{unknown('condition', subject, subjects)} A floor can name only what is measured.")
    if ":" in entry and subject not in conditions:
        raise SettingsError(f"Cannot use the floor {entry!r}. Only a condition has severities, so leave them out.")
    return [Floor(subject, severities, accuracy)]


def _read_entry(entry: str, noun: str, examples: str) -> tuple[str, range, float]:
    """The subject, the severities and the share in an entry. By default, it is about every severity."""
    parts = _ENTRY.fullmatch("".join(entry.split()))
    if parts is None:
        raise SettingsError(f"Cannot read the {noun} {entry!r}. Write it as {examples}.")
    try:
        share = read_share(parts["share"])
    except ValueError as error:
        raise SettingsError(f"Cannot use the {noun} {entry!r}: {error}.") from None
    mildest = int(parts["mildest"] or 1)
    harshest = int(parts["harshest"] or parts["mildest"] or MAX_SEVERITY)
    if not 1 <= mildest <= harshest <= MAX_SEVERITY:
        raise SettingsError(f"Cannot use the {noun} {entry!r}. Give severities from 1 to 5, the mildest first.")
    return (parts["subject"] or "").lower(), range(mildest, harshest + 1), share
