"""What all settings share: strict fields, and one clear error."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from fuzzlens.errors import SettingsError


def unknown(what: str, value: object, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`."""
    names = list(known)
    if not names:
        return f"Unknown {what} {value!r}. There are none to set; remove it."
    close = difflib.get_close_matches(str(value).lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(names)}."


def without_conflicts(pairs: Iterable[tuple[str, str]], what: str) -> dict[str, str]:
    """The pairs as a dict. A key that is given two different values is refused, since one would be dropped."""
    values: dict[str, str] = {}
    for key, value in pairs:
        if values.setdefault(key, value).strip() != value.strip():
            raise SettingsError(f"Cannot use {what} {key!r} twice, as {values[key]!r} and as {value!r}. Keep one.")
    return values


@dataclass(frozen=True)
class Flag:
    """How the help shows a field's value, as in `--size N|HxW`, and a second spelling of its flag."""

    metavar: str
    alias: str = ""


class Settings(BaseModel):
    """Named values that are validated once and never change. A field's docstring is its help."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, validate_default=True, defer_build=True
    )

    @classmethod
    def build(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, raising `SettingsError` about the first that is wrong."""
        return cls._validate(values, stored=False)

    @classmethod
    def _validate(cls, values: Mapping[str, Any], *, stored: bool) -> Self:
        try:
            return cls.model_validate(values, context={"stored": stored})
        except ValidationError as error:
            raise SettingsError(cls._explain(error.errors()[0])) from None

    @classmethod
    def _explain(cls, error: Mapping[str, Any]) -> str:
        field = str(error["loc"][0]) if error["loc"] else ""
        cause = error.get("ctx", {}).get("error")
        if error["type"] == "extra_forbidden":
            return unknown(f"{cls._prefix()}setting", field, cls.model_fields)
        if isinstance(cause, SettingsError):
            return cause.message
        reason = str(cause) if cause else error["msg"].replace("Input", "it", 1)
        return f"Cannot use {cls._prefix()}{field} = {error['input']!r}: {reason}."

    @classmethod
    def _prefix(cls) -> str:
        """What comes before a field's name in an error message."""
        return ""
