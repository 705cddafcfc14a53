"""What all settings share: strict fields, one clear error, and the `name:key=value` spelling."""

import difflib
import inspect
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, ValidationError, model_serializer

from fuzzlens.errors import SettingsError
from fuzzlens.settings.numbers import Number, spell


def unknown(what: str, value: object, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`."""
    names = list(known)
    if not names:
        return f"Unknown {what} {value!r}. There are none to set; remove it."
    close = difflib.get_close_matches(str(value).lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(names)}."


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, validate_default=True)

    @classmethod
    def build(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, raising `SettingsError` about the first that is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SettingsError(cls._explain(error.errors()[0])) from None

    @classmethod
    def _explain(cls, error: Mapping[str, Any]) -> str:
        field = str(error["loc"][0]) if error["loc"] else ""
        cause = error.get("ctx", {}).get("error")
        if error["type"] == "extra_forbidden":
            return unknown(f"{cls._prefix()}setting", field, cls.model_fields)
        if isinstance(cause, SettingsError):
            return str(cause)
        reason = str(cause) if cause else error["msg"].replace("Input", "it", 1)
        return f"Cannot use {cls._prefix()}{field} = {error['input']!r}: {reason}."

    @classmethod
    def _prefix(cls) -> str:
        return ""


class RunSettings(Settings):
    """What every kind of run has."""

    name: Annotated[str, Field(max_length=80)] = ""
    """A name for the run in lists."""
    random_seed: Annotated[int, Number(0, 2**32 - 1, whole=True)] = 0
    """The same settings and random seed give the same results."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where the work is done. Auto takes a GPU if there is one."""

    def plain(self) -> dict[str, Any]:
        """Lists, dicts and scalars that `build` turns back into these settings."""
        values = self.model_dump(mode="json", exclude_none=True)
        return {key: value for key, value in values.items() if value != [] or getattr(self, key) != self._default(key)}

    @classmethod
    def _default(cls, field: str) -> Any:
        return cls.model_fields[field].default


class Component(Settings):
    """The parameters of one criterion, mutator, strategy or constraint.

    A direct subclass is a family; a class that gives a `name` joins its family's `members`. The first line of a
    member's docstring is its help, in forms and on the command line.
    """

    family: ClassVar[str]
    members: ClassVar[dict[str, Any]]
    name: ClassVar[str]
    title: ClassVar[str]

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "family" in vars(cls):
            cls.members = {}
        if "name" in vars(cls):
            cls.members[cls.name] = cls

    @classmethod
    def summary(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "").split("\n")[0]

    @classmethod
    def parse(cls, value: Any) -> Self:
        """A member of this family, from a table with a `name` or from text such as `kmnc:1000:sigma=0.5`."""
        if isinstance(value, cls):
            return value
        if isinstance(value, str):
            name, *arguments = (part.strip() for part in value.split(":"))
            member = cls._member(name)
            return member.build(member._read_arguments(arguments))
        if isinstance(value, Mapping) and "name" in value:
            return cls._member(value["name"]).build({key: item for key, item in value.items() if key != "name"})
        example = next(iter(cls.members))
        raise SettingsError(f"Cannot read {value!r} as a {cls.family}. Give its name, such as name = {example!r}.")

    @classmethod
    def _member(cls, name: object) -> type[Self]:
        if str(name).lower() not in cls.members:
            raise SettingsError(unknown(cls.family, name, cls.members))
        return cls.members[str(name).lower()]

    @classmethod
    def _read_arguments(cls, arguments: list[str]) -> dict[str, str]:
        fields, values = list(cls.model_fields), {}
        for position, argument in enumerate(arguments):
            key, named, text = argument.rpartition("=")
            if not named and position >= len(fields):
                takes = ", ".join(fields) or "no parameters"
                raise SettingsError(f"Cannot place {argument!r}: {cls.name} takes {takes}.")
            values[key.strip() if named else fields[position]] = text
        return values

    @classmethod
    def _prefix(cls) -> str:
        return f"{cls.name} "

    def changed(self) -> dict[str, Any]:
        """The parameters that differ from their defaults."""
        default = type(self)()
        return {key: value for key, value in self if value != getattr(default, key)}

    @property
    def spelling(self) -> str:
        """The text that `parse` turns back into this object."""
        return ":".join([self.name, *(f"{key}={spell(value)}" for key, value in self.changed().items())])

    @model_serializer(mode="wrap")
    def _serialise(self, handler: SerializerFunctionWrapHandler) -> Any:
        return {"name": self.name, **handler(self)}
