"""The settings that every kind of run has, and the command that they stand for."""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.messages import flag_of
from fuzzlens.settings.base import Flag, Settings
from fuzzlens.settings.components import Component, load_plugins
from fuzzlens.settings.numbers import Number, spell
from fuzzlens.text import shell_command

DATA_KEYS = ("data", "profile_data", "referee_data", "train_data")
MODEL_KEYS = ("model", "new_model", "referee", "peers", "models")


WITHOUT_FLAG = ("loading_rules",)  # only a stored run has a reason to set it
IN_MEMORY = "python:"  # starts the name of a model or data that the Python API was given as an object


class RunSettings(Settings):
    """What every kind of run has. `subcommand` is what follows `fuzzlens` in the command that starts one."""

    subcommand: ClassVar[str]

    name: Annotated[str, Field(max_length=80)] = ""
    """A name for the run in lists."""
    random_seed: Annotated[int, Number(0, 2**32 - 1, whole=True)] = 0
    """The same settings and random seed give the same results."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where the work is done. Auto takes a GPU if there is one."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """Auto reads answers in bfloat16 where that is faster, and close calls again in float32. Naming a reduced precision
    insists on it, and also makes a campaign's coverage rougher."""

    plugins: Annotated[tuple[str, ...], Flag("FILE.py")] = ()
    """Python files that define mutators, criteria or strategies of your own. One that is spelt mine.py:name needs no
    entry here."""

    @model_validator(mode="wrap")
    @classmethod
    def _keep_track_of_plugins(cls, values: Any, validate: Callable[[Any], Self], info: ValidationInfo) -> Self:
        """Load the plugins that are given, and then list those that are used. A stored run's are not loaded."""
        if not isinstance(values, Mapping) or (info.context and info.context["stored"]):
            return validate(values)
        given = values.get("plugins") or ()
        load_plugins([str(given)] if isinstance(given, str | os.PathLike) else map(str, given))
        settings = validate({**values, "plugins": ()})
        used = [member.plugin for member in settings.components() if member.plugin]
        vars(settings)["plugins"] = tuple(dict.fromkeys(used))  # the object is frozen, but nobody has it yet
        return settings

    def components(self) -> list[type[Component]]:
        """The classes of the mutators, criteria, strategies and constraints that these settings name."""
        return [type(item) for _, value in self for item in _as_tuple(value) if isinstance(item, Component)]

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """Like `build`, for a stored run. A component that this process lacks becomes an `UnknownComponent`."""
        return cls._validate(values, stored=True)

    @property
    def unknown_components(self) -> list[str]:
        """The stored components that this process lacks, each as in `mutator gamma`."""
        return list(dict.fromkeys(f"{one.family} {one.name}" for one in self.components() if not one.is_known))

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

    @property
    def hardware(self) -> dict[str, Any]:
        """The settings that a run hands on to those that it starts, so that they compute in the same way."""
        return {"device": self.device, "precision": self.precision}

    @property
    def title(self) -> str:
        return self.name or type(self).__name__.removesuffix("Settings")

    @property
    def object_keys(self) -> list[str]:
        """The settings that stand for objects which only a Python caller has."""
        sources = {key: _as_tuple(value) for key, value in self if key in (*MODEL_KEYS, *DATA_KEYS)}
        return [key for key, names in sources.items() if any(str(name).startswith(IN_MEMORY) for name in names)]

    @property
    def in_memory(self) -> bool:
        return bool(self.object_keys)

    def flag_values(self) -> dict[str, Any]:
        """What a command must give to arrive at these settings: the model, the data, and whatever is no default."""
        return {key: value for key, value in self if key in ("model", "data") or value != self.default_of(key)}

    def command(self) -> str:
        """The shell command that starts this run."""
        return shell_command(["fuzzlens", *self.subcommand.split(), *as_flags(self.flag_values())])


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def as_flags(values: Mapping[str, Any]) -> list[str]:
    """The words that give these settings on a command line. A true one is a bare flag, and an empty list `none`."""
    words = []
    for key, value in values.items():
        if value is True:
            words.append(flag_of(key))
        elif value is not None and value is not False and key not in WITHOUT_FLAG:
            for item in _as_tuple(value) or ("none",):
                words += [flag_of(key), item.spelling if isinstance(item, Component) else spell(item)]
    return words
