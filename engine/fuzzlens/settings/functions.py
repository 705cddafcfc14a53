"""A user's plain function or transform as a mutator: its name and its parameters. `mutators/functions.py` calls it."""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar

from fuzzlens.errors import SettingsError
from fuzzlens.importing import code_digest
from fuzzlens.settings.ladders import MAX_SEVERITY, ImageShape
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import Draw, Drawn, Range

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
