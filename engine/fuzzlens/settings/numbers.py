"""Bounded numbers, and parameters that are drawn per image from a value, a list or a range."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

from pydantic_core import core_schema

GREY_LEVEL = 1 / 255


@dataclass(frozen=True)
class Range:
    """A parameter that is drawn uniformly between two ends, both included."""

    low: float
    high: float

    @property
    def is_whole(self) -> bool:
        """Whether only whole numbers are drawn."""
        return isinstance(self.low, int) and isinstance(self.high, int)


Drawn: TypeAlias = float | tuple[float, ...] | Range


def spell(value: Any) -> str:
    """A value as the command line spells it: `3`, `1,2,3` or `-25..25`."""
    if isinstance(value, Range):
        return f"{spell(value.low)}..{spell(value.high)}"
    if isinstance(value, tuple):
        return ",".join(map(spell, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value)


def extremes(value: Drawn) -> tuple[float, float]:
    """The smallest and the largest number that can be drawn."""
    if isinstance(value, Range):
        return value.low, value.high
    if isinstance(value, tuple):
        return min(value), max(value)
    return value, value


def in_levels(value: float) -> str:
    """A pixel distance in both of its common spellings: `0.03 (7.7/255)`."""
    return f"{value:.3g} ({round(value * 255, 1):g}/255)"


@dataclass(frozen=True)
class Number:
    """Marks a field as one number within `[low, high]`. Text such as `8/255` is read as a fraction.

    `pixels` means a share of the pixel range, the one unit of all pixel distances.
    """

    low: float
    high: float
    whole: bool = False
    pixels: bool = False

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        plain = core_schema.plain_serializer_function_ser_schema(_to_plain)
        return core_schema.no_info_plain_validator_function(self.read, serialization=plain)

    def read(self, value: Any) -> Any:
        number = _to_float(value)
        if self.pixels and number > self.high:
            advice = f"; for {number:g} grey levels write {number:g}/255" if number <= 255 else ""
            raise ValueError(f"it is a share of the pixel range, at most {self.high:g}{advice}")
        if self.pixels and 0 <= number < self.low:
            raise ValueError("it is less than one grey level, so rounding would erase it; use 1/255 or more")
        if not self.low <= number <= self.high:
            raise ValueError(f"it must be between {self.low:,.12g} and {self.high:,.12g}")
        if self.whole and number != int(number):
            raise ValueError("it must be a whole number")
        return int(number) if self.whole else number


@dataclass(frozen=True)
class Draw(Number):
    """Marks a field as `Drawn`. `slider` narrows what a form offers to the useful part of the bounds."""

    slider: tuple[float, float] | None = None

    def read(self, value: Any) -> Drawn:
        if isinstance(value, str) and ".." in value:
            low, high = value.split("..", 1)
            value = {"low": low, "high": high}
        elif isinstance(value, str) and "," in value:
            value = [part for part in value.split(",") if part.strip()]
        if isinstance(value, Range):
            return self._read_range(vars(value))
        if isinstance(value, Mapping):
            return self._read_range(value)
        if not isinstance(value, list | tuple):
            return Number.read(self, value)
        if not value:
            raise ValueError("the list is empty; give at least one number")
        choices = tuple(Number.read(self, item) for item in value)
        return choices if len(choices) > 1 else choices[0]

    def _read_range(self, ends: Mapping[str, Any]) -> Range:
        if set(ends) != {"low", "high"}:
            raise ValueError("a range has exactly the keys low and high")
        low = Number.read(self, ends["low"])
        high = Number.read(self, ends["high"])
        if low > high:
            raise ValueError("the range runs backwards; put the smaller end first")
        return Range(low, high)


def _to_float(value: Any) -> float:
    number = math.nan
    try:
        if isinstance(value, str):
            numerator, slash, denominator = value.partition("/")
            number = float(numerator) / float(denominator) if slash else float(numerator)
        elif isinstance(value, Real) and not isinstance(value, bool):
            number = float(value)
    except (ValueError, ZeroDivisionError, OverflowError):
        pass
    if not math.isfinite(number):
        raise ValueError("it must be a number")
    return number


def from_plain(value: Any) -> Any:
    """A parameter as JSON holds it, as a `Drawn` again. Nothing is validated."""
    if isinstance(value, Mapping) and set(value) == {"low", "high"}:
        return Range(value["low"], value["high"])
    if isinstance(value, list):
        return tuple(value)
    return value


def _to_plain(value: Drawn) -> Any:
    if isinstance(value, Range):
        return {"low": value.low, "high": value.high}
    return list(value) if isinstance(value, tuple) else value


def read_share(value: Any) -> float:
    """The share in a number from 0 to 1, or in a percentage with its sign. Raises `ValueError`."""
    try:
        if isinstance(value, str) and value.strip().endswith("%"):
            return Number(0, 100).read(value.strip().removesuffix("%")) / 100
        return Number(0, 1).read(value)
    except ValueError:
        raise ValueError("give a share from 0 to 1, or a percentage with its sign, such as 2% or 80%") from None
