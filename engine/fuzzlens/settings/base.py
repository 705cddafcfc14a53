"""What all settings share: strict fields, one clear error, and the `name:key=value` spelling."""

import difflib
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from fuzzlens.errors import SettingsError
from fuzzlens.settings.numbers import Number, from_plain, spell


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
    """Marks a field as a command-line flag. Without `names`, the flag is named after the field."""

    metavar: str
    names: tuple[str, ...] = ()


class Settings(BaseModel):
    """Named values that are validated once and never change. A field's docstring is its help."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, validate_default=True)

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
            return str(cause)
        reason = str(cause) if cause else error["msg"].replace("Input", "it", 1)
        return f"Cannot use {cls._prefix()}{field} = {error['input']!r}: {reason}."

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        """The fields that are marked as flags."""
        fields = cls.model_fields.items()
        return {name: mark for name, field in fields for mark in field.metadata if isinstance(mark, Flag)}

    @classmethod
    def _prefix(cls) -> str:
        """What comes before a field's name in an error message."""
        return ""


class RunSettings(Settings):
    """What every kind of run has."""

    name: Annotated[str, Field(max_length=80)] = ""
    """A name for the run in lists."""
    random_seed: Annotated[int, Number(0, 2**32 - 1, whole=True)] = 0
    """The same settings and random seed give the same results."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where the work is done. Auto takes a GPU if there is one."""

    plugins: Annotated[tuple[str, ...], Flag("FILE.py", ("--plugin",))] = ()
    """Python files that define mutators, criteria or strategies of your own. One that is spelt mine.py:name needs no
    entry here."""

    @model_validator(mode="wrap")
    @classmethod
    def _keep_track_of_plugins(cls, values: Any, validate: Callable[[Any], Self], info: ValidationInfo) -> Self:
        """Load the plugins that are given, and then list those that are used. A stored run's are not loaded."""
        from fuzzlens.settings.plugins import load_plugins  # here, because it builds on this module

        if not isinstance(values, Mapping) or (info.context and info.context["stored"]):
            return validate(values)
        given = values.get("plugins") or ()
        load_plugins([str(given)] if isinstance(given, str | os.PathLike) else map(str, given))
        settings = validate({**values, "plugins": ()})
        used = [member.plugin for member in settings.components() if member.plugin]
        vars(settings)["plugins"] = tuple(dict.fromkeys(used))  # the object is frozen, but nobody has it yet
        return settings

    def components(self) -> list[type["Component"]]:
        """The classes of the mutators, criteria, strategies and constraints that these settings name."""
        values = [value if isinstance(value, tuple) else (value,) for _, value in self]
        return [type(item) for items in values for item in items if isinstance(item, Component)]

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """Like `build`, for a stored run. A component that this process lacks becomes an `UnknownComponent`."""
        return cls._validate(values, stored=True)

    @property
    def unknown_components(self) -> list[str]:
        """The stored components that this process lacks, each as in `mutator gamma`."""
        names = []
        for _, value in self:
            items = value if isinstance(value, tuple) else (value,)
            names += [f"{item.family} {item.name}" for item in items if isinstance(item, UnknownComponent)]
        return list(dict.fromkeys(names))

    def require_same_task(self) -> None:
        """Refuse a model and data that are known to be of different tasks. A stored run is never asked."""

    def require_known_components(self) -> None:
        if self.unknown_components:
            raise SettingsError(
                f"This run uses the {' and the '.join(self.unknown_components)}, which this process does not have. "
                "Work on it from Python, after importing the code that defines it, or calling fuzzlens.add_mutator."
            )

    def plain(self) -> dict[str, Any]:
        """Lists, dicts and scalars that `build` turns back into these settings."""
        values = self.model_dump(mode="json", exclude_none=True)
        # An empty list is worth writing only where it overrides a default.
        return {key: value for key, value in values.items() if value != [] or self.default_of(key) != ()}

    @classmethod
    def default_of(cls, field: str) -> Any:
        return cls.model_fields[field].get_default(call_default_factory=True)


class Component(Settings):
    """The parameters of one criterion, mutator, strategy or constraint.

    A direct subclass is a family; a class that gives a `name` joins its family's `members`. The first line of a
    member's docstring is its help, in forms and on the command line. The built-in members are defined first, so
    a user's class with the same name takes the place of one, in that user's process.

    A member from outside FuzzLens knows its `implementation`, which is the class that does its work, and its `plugin`,
    which is the file that another process must load to have it. One from a script or a notebook has no such file.
    """

    family: ClassVar[str]
    members: ClassVar[dict[str, Any]]
    name: ClassVar[str]
    title: ClassVar[str]
    is_known: ClassVar[bool] = True
    implementation: ClassVar[Any] = None
    plugin: ClassVar[str | None] = None

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "family" in vars(cls):
            cls.members = {}
        if "name" in vars(cls):
            cls.members[cls.name] = cls

    @classmethod
    def is_built_in(cls) -> bool:
        module = sys.modules.get(cls.__module__)
        return cls.__module__.startswith("fuzzlens.") and getattr(module, cls.__name__, None) is cls

    @classmethod
    def note_implementation(cls, implementation: type) -> None:
        if cls.is_built_in():
            return
        cls.implementation = implementation
        if implementation.__module__ not in ("__main__", "__mp_main__"):  # importing a script would run it again
            cls.plugin = getattr(sys.modules.get(implementation.__module__), "__file__", None)

    @classmethod
    def summary(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "").split("\n")[0]

    @classmethod
    def parse(cls, value: Any) -> Self:
        """A member of this family, from a table with a `name` or from text such as `kmnc:1000:sigma=0.5`.

        A name may follow the file that defines it, as in `mine.py:haze:severity=2`.
        """
        if isinstance(value, cls):
            return value
        if isinstance(value, str):
            member, arguments = cls._member_and_arguments(value)
            return member.build(member._read_arguments(arguments))
        if isinstance(value, Mapping) and "name" in value:
            parameters = {key: item for key, item in value.items() if key != "name"}
            return cls.member_named(str(value["name"])).build(parameters)
        example = next(iter(cls.members))
        raise SettingsError(f"Cannot read {value!r} as a {cls.family}. Give its name, such as name = {example!r}.")

    @classmethod
    def parse_stored(cls, value: Any) -> Self:
        """Like `parse`, for what a run stored. What this process cannot read becomes an `UnknownComponent`."""
        try:
            return cls.parse(value)
        except SettingsError:
            name = value.partition(":")[0] if isinstance(value, str) else value["name"]
            return _unknown_member(cls, name)(stored=json.dumps(value))

    @classmethod
    def parse_field(cls, value: Any, info: ValidationInfo) -> Self:
        """The validator of a settings field that holds a member of this family."""
        if info.context and info.context["stored"]:
            return cls.parse_stored(value)
        return cls.parse(value)

    @classmethod
    def member_named(cls, name: str) -> type[Self]:
        """The member that is called `name`, or `file.py:name`."""
        member, arguments = cls._member_and_arguments(name)
        if arguments:
            raise SettingsError(f"Cannot use {name!r} as the name of a {cls.family}. Leave out what follows its name.")
        return member

    @classmethod
    def _member_and_arguments(cls, spelling: str) -> tuple[type[Self], list[str]]:
        from fuzzlens.settings import plugins  # here, because it builds on this module

        file, rest = plugins.split_file(spelling)
        name, *arguments = (part.strip() for part in rest.split(":"))
        if file:
            return plugins.member_in_file(cls, file, name), arguments
        return cls._member(name), arguments

    @classmethod
    def _member(cls, name: object) -> type[Self]:
        if str(name).lower() not in cls.members:
            raise SettingsError(unknown(cls.family, name, cls.members))
        return cls.members[str(name).lower()]

    @classmethod
    def _read_arguments(cls, arguments: list[str]) -> dict[str, str]:
        fields = list(cls.model_fields)
        pairs = []
        for position, argument in enumerate(arguments):
            key, equals_sign, text = argument.rpartition("=")
            if equals_sign:
                pairs.append((key.strip(), text))
            elif position < len(fields):
                pairs.append((fields[position], text))
            else:
                takes = ", ".join(fields) or "no parameters"
                raise SettingsError(f"Cannot place {argument!r}: {cls.name} takes {takes}.")
        return without_conflicts(pairs, f"{cls.name}'s parameter")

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
        arguments = [f"{key}={spell(value)}" for key, value in self.changed().items()]
        return ":".join([self.name, *arguments])

    @property
    def full_spelling(self) -> str:
        """The spelling after the file that defines it, if there is one, so that any process can parse it."""
        if self.plugin is None:
            return self.spelling
        if self.plugin.endswith(".py"):
            return f"{self.plugin}:{self.spelling}"
        return self.plugin + self.spelling.removeprefix(self.name)

    @model_serializer(mode="wrap")
    def _serialise(self, handler: SerializerFunctionWrapHandler) -> Any:
        return {"name": self.name, **handler(self)}


class UnknownComponent(Component):
    """Stands in for a stored component whose class this process lacks, so that its run still opens and exports."""

    is_known = False
    stored: str
    """The JSON that the run stored."""

    def changed(self) -> dict[str, Any]:
        stored = json.loads(self.stored)
        if isinstance(stored, str):
            return {}
        return {key: from_plain(value) for key, value in stored.items() if key != "name"}

    @property
    def spelling(self) -> str:
        stored = json.loads(self.stored)
        return stored if isinstance(stored, str) else super().spelling

    @model_serializer
    def _serialise(self) -> Any:  # type: ignore[override]
        return json.loads(self.stored)


@cache
def _unknown_member(family: type[Component], name: str) -> type[Any]:
    description = f"A {family.family} that is defined outside FuzzLens, or in a newer version."
    member: Any = type("Unknown", (UnknownComponent, family), {"__doc__": description, "__module__": __name__})
    # Set afterwards, because a class that is born with a name joins the family's members.
    member.name = name
    member.title = name
    return member
