"""What every mutator's parameters share, and a user's plain function or transform as a mutator."""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np

from fuzzlens.errors import SettingsError
from fuzzlens.importing import code_digest
from fuzzlens.settings.components import Component
from fuzzlens.settings.ladders import MAX_SEVERITY, ImageShape
from fuzzlens.settings.numbers import Draw, Drawn, Range

MutatorKind = Literal["pixel", "geometric", "condition", "gradient", "query"]


# The order in which forms show the groups.
MUTATOR_GROUPS = ("Noise", "Blur", "Weather", "Light and colour", "Digital", "Movement", "Attacks", "Other")

# The order is part of a campaign's random draws, and presets that name no mutator use this list. Never change it.
DEFAULT_MUTATORS = ("contrast", "brightness", "blur", "noise", "translate", "scale", "shear", "rotate")


class MutatorSettings(Component):
    """The parameters of one mutator. Each is a value, a list or a range, from which every image draws its own."""

    family = "mutator"
    kind: ClassVar[MutatorKind] = "pixel"
    group: ClassVar[str] = "Other"  # its heading in forms
    on_host: ClassVar[bool] = False  # whether it takes images off the device, and so waits for it
    seeks_least_change: ClassVar[bool] = False  # whether its parameters only cap a change that it makes small
    needs_colour: ClassVar[bool] = False  # whether it makes sense only on colour images
    neutral: ClassVar[dict[str, float]] = {}  # the values at which it changes nothing; Shrink moves towards them
    cause: ClassVar[str] = ""  # its name as it reads after "under", if its title does not
    effects: ClassVar[dict[str, tuple[str, str]]] = {}  # in words, what a parameter does below and above neutral

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Like any component's, and a function or a transform is a mutator too."""
        if callable(value) and not isinstance(value, MutatorSettings):
            value = add_mutator(value)
        return super().parse(value)

    @classmethod
    def of_function(cls, function: Callable[..., Any], name: str, *, file: Path) -> type["FunctionSettings"]:
        return member_for(function, name, file=file)

    @classmethod
    def drawn_parameters(cls) -> list[str]:
        """The parameters that each image has its own value of, and that a lineage records."""
        return list(cls.model_fields)

    @classmethod
    def changes_reference(cls) -> bool:
        """Whether it is applied to the reference too, so that its own parameters bound it and not the constraint."""
        return cls.kind in ("geometric", "condition")

    @classmethod
    def is_attack(cls) -> bool:
        """Whether it consults the model: its gradient or, if its kind is `query`, only its answers."""
        return cls.kind in ("gradient", "query")

    @classmethod
    def has_severity(cls) -> bool:
        """Whether one number from 0 to 5 can set its strength."""
        return "severity" in cls.model_fields

    @classmethod
    def severity_of(cls, parameters: Mapping[str, Any]) -> np.ndarray:
        """The severity of these values, which are numbers or arrays. Only a mutator that `has_severity` knows it."""
        return np.asarray(parameters["severity"])

    @classmethod
    def strength_text(cls, severity: float, shape: ImageShape) -> str:
        """What a severity comes to on images of this shape."""
        return f"severity {severity:g}"

    @classmethod
    def effect(cls, parameters: Mapping[str, float]) -> str:
        """In words, the largest thing that these values do."""
        if not cls.effects:
            return f"{cls.title} noise" if cls.is_attack() else cls.title.lower()
        offsets = {key: parameters[key] - cls.neutral[key] for key in cls.effects}
        largest = max(offsets, key=lambda key: abs(offsets[key]))
        below, above = cls.effects[largest]
        return above if offsets[largest] > 0 else below

    @classmethod
    def weakened(cls, parameters: Mapping[str, float], strength: float) -> dict[str, float]:
        """These values at a share of their distance from neutral."""
        weakened = dict(parameters)
        if strength < 1:
            for key, neutral in cls.neutral.items():
                weakened[key] = round(neutral + strength * (parameters[key] - neutral), 4)
        return weakened

    def with_default_fill(self, fill: str) -> Self:
        """These settings with `fill` in place of `auto`, if they are a warp's."""
        return self


def default_mutators() -> tuple[MutatorSettings, ...]:
    return tuple(map(MutatorSettings.parse, DEFAULT_MUTATORS))


def mutators_of(*kinds: str) -> tuple[MutatorSettings, ...]:
    """Every mutator of these kinds, with its defaults."""
    return tuple(member() for member in MutatorSettings.members.values() if member.kind in kinds)


_OFFERED_ARGUMENTS = ("severity", "rng")  # besides the image, each given by name to a function that has it
_LONGEST_NAME = 40


class FunctionSettings(MutatorSettings):
    """A mutator that is a function of an image.

    Attributes:
        arguments: those of `severity` and `rng` that the function takes.
        digest: a hash of its file or, if it was given as an object, of its code.
    """

    kind = "condition"  # its author bounds it, so the constraint does not
    group = "Other"
    on_host = True
    function: ClassVar[Callable[..., Any]]
    arguments: ClassVar[tuple[str, ...]]
    digest: ClassVar[str]

    @classmethod
    def strength_text(cls, severity: float, shape: ImageShape) -> str:
        return f"{severity:.2g} of {MAX_SEVERITY}" if cls.has_severity() else "the same at every severity"


class GradedFunctionSettings(FunctionSettings):
    """A mutator that is a function of an image and a severity."""

    neutral = {"severity": 0}
    severity: Annotated[Drawn, Draw(0, MAX_SEVERITY)] = Range(0.5, 3)
    """0 changes nothing, and 5 is the strongest."""


def add_mutator(function: Callable[..., Any], name: str | None = None) -> str:
    """Make a function or a transform a mutator of this process, and return its name.

    Giving it to `fuzz` or `scorecard` does the same. Call this to choose the name, to spell its range, as in
    `f"{name}:severity=1..2"`, or before resuming a run that used it.

    Example:
        >>> import fuzzlens
        >>> fuzzlens.add_mutator(lambda image, severity: image * (1 - severity / 6), "dimmed")
        'dimmed'
    """
    return member_for(function, name).name


def member_for(
    function: Callable[..., Any], name: str | None = None, *, file: Path | None = None
) -> type[FunctionSettings]:
    """The settings class of a function, which joins the mutators. If it is in a `file`, `name` is its name there."""
    digest = hashlib.sha256(file.read_bytes()).hexdigest() if file else code_digest(function)
    own_name = _free_name(name or _name_of(function, digest))
    known = MutatorSettings.members.get(own_name)
    if known and known.function is function and known.digest == digest:
        return known

    arguments = _arguments_of(function, name or own_name)
    base = GradedFunctionSettings if "severity" in arguments else FunctionSettings
    description = inspect.getdoc(function) if inspect.isroutine(function) else None
    member: Any = type("OwnMutator", (base,), {"__doc__": description or "Your own mutator.", "__module__": __name__})
    member.name = own_name
    member.title = own_name.replace("_", " ").capitalize()
    member.cause = own_name.replace("_", " ")
    member.function = staticmethod(function)
    member.arguments = arguments
    member.digest = digest
    member.plugin = f"{file}:{name}" if file else None
    MutatorSettings.members[own_name] = member
    return member


def _name_of(function: Callable[..., Any], digest: str) -> str:
    """A function's own name, or a transform's class in lower case, as in `color_jitter`."""
    function = getattr(function, "func", function)  # of a partial
    if not inspect.isroutine(function):
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(function).__name__)
    if function.__name__ == "<lambda>":
        return f"lambda_{digest[:4]}"
    return function.__name__


def _free_name(wanted: str) -> str:
    """The name as one lower-case word that no other kind of mutator has, and that names no row of a scorecard."""
    name = re.sub(r"\W+", "_", wanted.lower()).strip("_")[:_LONGEST_NAME] or "function"
    member = MutatorSettings.members.get(name)
    is_taken = member is not None and not issubclass(member, FunctionSettings)
    if is_taken or name in ("all", "clean", "none", "traffic"):
        return f"my_{name}"
    return name


def _arguments_of(function: Callable[..., Any], name: str) -> tuple[str, ...]:
    """Those of the offered arguments that the function takes. Raises if it needs any other besides the image."""
    if inspect.isclass(function):
        raise SettingsError(f"The mutator {name} is a class. Give an instance of it, as in my_change = {name}().")
    try:
        signature = signature_of(function)
    except ValueError:
        return ()  # a built-in that does not say
    arguments = tuple(argument for argument in _OFFERED_ARGUMENTS if argument in signature.parameters)
    try:
        signature.bind("image", **dict.fromkeys(arguments))
    except TypeError:
        raise SettingsError(
            f"The mutator {name} takes ({', '.join(signature.parameters)}). It must take an image and then, if it "
            "likes, an argument called severity. Give any other a default."
        ) from None
    return arguments


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """What a callable takes. For a module of PyTorch's, that is what its `forward` takes."""
    return inspect.signature(getattr(function, "forward", function))


def function_hashes(members: Iterable[type[MutatorSettings]]) -> dict[str, str]:
    """A hash for each of these mutators that is a function, by its role in a run."""
    return {f"mutator {member.name}": member.digest for member in members if issubclass(member, FunctionSettings)}
