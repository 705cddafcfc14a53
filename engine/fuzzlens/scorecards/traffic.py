"""How common each condition is among the images that a model will really meet."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fuzzlens.errors import SettingsError
from fuzzlens.settings.base import unknown
from fuzzlens.settings.ladders import MAX_SEVERITY
from fuzzlens.settings.numbers import Number

_ENTRY = re.compile(r"(?P<condition>[^:=]+)(:(?P<mildest>\d)(\.\.(?P<harshest>\d))?)?=(?P<share>[^=%]+)(?P<percent>%)?")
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
    shares = [_read_entry(entry, conditions) for entry in entries]
    total = sum(item.share for item in shares)
    if total > 1 + _ROUNDING:
        raise SettingsError(f"The traffic's shares add up to {100 * total:.4g}%. Lower them to 100% or less.")
    return shares


def _read_entry(entry: str, conditions: Sequence[str]) -> TrafficShare:
    parts = _ENTRY.fullmatch("".join(entry.split()))
    if parts is None:
        raise SettingsError(f"Cannot read the traffic {entry!r}. Write it as fog=10%, fog:2=5% or fog:1..3=5%.")
    condition = parts["condition"].lower()
    if condition not in conditions:
        raise SettingsError(f"{unknown('condition', condition, conditions)} Traffic can name only those measured.")
    mildest = int(parts["mildest"] or 1)
    harshest = int(parts["harshest"] or parts["mildest"] or MAX_SEVERITY)
    if not 1 <= mildest <= harshest <= MAX_SEVERITY:
        raise SettingsError(f"Cannot use the traffic {entry!r}. Give severities from 1 to 5, the mildest first.")
    whole = 100 if parts["percent"] else 1
    try:
        share = Number(0, whole).read(parts["share"]) / whole
    except ValueError:
        raise SettingsError(
            f"Cannot use the traffic {entry!r}. Give a share from 0 to 1, or a percentage with its sign, such as 10%."
        ) from None
    return TrafficShare(condition, mildest, harshest, share)
