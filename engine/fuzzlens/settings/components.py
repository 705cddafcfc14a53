"""What mutators, criteria, strategies and constraints share: their families, and the `name:key=value` spelling."""

import inspect
import json
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import SerializerFunctionWrapHandler, ValidationInfo, model_serializer

from fuzzlens.errors import SettingsError
from fuzzlens.settings.base import Settings, unknown, without_conflicts
from fuzzlens.settings.numbers import from_plain, spell
from fuzzlens.settings.plugins import load_file, mutator_functions, split_file, was_loaded, whole_path, with_file
from fuzzlens.text import join_truncated


class Component(Settings):
    """The parameters of one criterion, mutator, strategy or constraint.

    A direct subclass is a family; a class that gives a `name` joins its family's `members`. The first line of a
    member's docstring is its help, in forms and on the command line. The built-in members are defined first, so
    a user's class with the same name takes the place of one, in that user's process.

    A member from outside FuzzLens knows its `implementation`, which is the class that does its work, and its `plugin`,
    which is the file that another process must load to have it. One from a script or a notebook has no such file.
    """

    families: ClassVar[dict[str, type["Component"]]] = {}
    family: ClassVar[str]
    members: ClassVar[dict[str, Any]]
    name: ClassVar[str]
    title: ClassVar[str]
    is_known: ClassVar[bool] = True
    implementation: ClassVar[Any] = None
    plugin: ClassVar[str | None] = None
    of_function: ClassVar[Any] = None  # makes a member of a plain function, in a family that takes those

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "family" in vars(cls):
            cls.members = {}
            cls.families[cls.family] = cls
        if "name" in vars(cls):
            cls.members[cls.name] = cls

    @classmethod
    def is_built_in(cls) -> bool:
        module = sys.modules.get(cls.__module__)
        return cls.__module__.startswith("fuzzlens.") and getattr(module, cls.__name__, None) is cls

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
        file, rest = split_file(with_file(spelling))
        name, *arguments = (part.strip() for part in rest.split(":"))
        if file:
            return cls.member_in_file(file, name), arguments
        return cls._member(name), arguments

    @classmethod
    def member_in_file(cls, file: str, name: str) -> type[Self]:
        """The member that a Python file calls `name`: by its own name or its class's, or as a plain function."""
        members = [member for member in _members_in(file) if issubclass(member, cls)]
        value = vars(load_file(file)).get(name)
        for member in members:
            if name.lower() == member.name or value in (member, member.implementation or member):
                return member
        choices = [member.name for member in members]
        if cls.of_function:
            if callable(value):
                return cls.of_function(value, name, file=whole_path(file))
            choices += mutator_functions(file)
        wanted = f"defines no {cls.family} {name!r}" if name else f"needs the name of a {cls.family} after a colon"
        raise SettingsError(f"{file} {wanted}. It has {join_truncated(choices) or 'none'}.")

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


def load_plugins(plugins: Iterable[str]) -> None:
    """Define what is in each `file.py`, and make each `file.py:function` a mutator."""
    for plugin in plugins:
        file, name = split_file(plugin)
        if file is None:
            raise SettingsError(f"The plugin {plugin} is no Python file. Give a path that ends with .py.")
        if name:
            Component.families["mutator"].member_in_file(file, name)
        elif not _was_run_by_the_program(file):
            _members_in(file)


def _was_run_by_the_program(file: str) -> bool:
    """Whether the file's classes are members already, and not because it was loaded here. It may be a script."""
    families = Component.families.values()
    is_in_use = any(member.plugin == file for family in families for member in family.members.values())
    return is_in_use and not was_loaded(file)


def _members_in(file: str) -> list[type[Component]]:
    """The settings classes from outside FuzzLens that a file defines or imports. They take their names again."""
    values = vars(load_file(file)).values()
    classes = [value for value in values if isinstance(value, type) and issubclass(value, Component)]
    members = [member for member in classes if "name" in vars(member) and not member.is_built_in()]
    for member in members:
        member.members[member.name] = member  # another file may have taken the name meanwhile
    return members


class Implementation:
    """The code behind a component. A subclass names its settings, `class X(Mutator, settings=XSettings)`."""

    registry: ClassVar[dict[type, Any]] = {}  # every implementation, by its settings class

    def __init_subclass__(cls, settings: type[Component] | None = None) -> None:
        super().__init_subclass__()
        if settings is None:
            return
        cls.registry[settings] = cls
        if not settings.is_built_in():
            settings.implementation = cls
            if cls.__module__ not in ("__main__", "__mp_main__"):  # importing a script would run it again
                settings.plugin = getattr(sys.modules.get(cls.__module__), "__file__", None)
