"""Where the commands are gathered, and the flags that stand for settings, with the settings' own help."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from fuzzlens.messages import flag_of
from fuzzlens.runs.saving import expand_home, write_junit_placeholder
from fuzzlens.settings.base import Flag, Settings
from fuzzlens.settings.model_and_data import ModelAndDataSettings
from fuzzlens.settings.run import WITHOUT_FLAG

app = typer.Typer(rich_markup_mode=None)  # every command but the dashboard

Command = Callable[..., None]
Flags = dict[str, Any]  # the settings that were given on the command line
MODEL_AND_DATA = tuple(key for key in ModelAndDataSettings.model_fields if key not in ("name", "random_seed"))


def _fail_for_now(path: Path | None) -> Path | None:
    """The place is tried before anything else, so that no mistake leaves an earlier pass, and no run ends in vain."""
    if path is None:
        return None
    write_junit_placeholder(path)
    return expand_home(path).absolute()  # now, since a user's code may change the working folder


MaxFindings = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="N",
        help="Exit 3 above N confirmed findings (with no referee, any not rejected), or if too little was tested.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Junit = Annotated[
    Path | None, typer.Option(metavar="FILE", callback=_fail_for_now, help="Write the result as JUnit XML for CI.")
]
Source = Annotated[str | None, typer.Argument(metavar="[PRESET | FILE.toml]", help="What the flags override.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's id or name, the end of its id, or latest.")]


def flags_of(
    owner: type[Settings],
    *,
    only: Collection[str] | None = None,
    without: Collection[str] = (),
    required: Collection[str] = (),
    named: Mapping[str, str] | None = None,
) -> Callable[[Command], Command]:
    """Give a command a flag for each field of `owner`. Those that are given reach it together, as `flags`.

    They stay text: the settings validate them, so a file and a flag get the same message. `named` has other names for
    some of the flags. A second use of this decorator adds to the same `flags`.
    """

    def decorate(command: Command) -> Command:
        own = {name: item for name, item in inspect.signature(command).parameters.items() if name != "flags"}
        left_out = {*own, *without, *WITHOUT_FLAG, *getattr(owner, "unused", ())}
        fields = [key for key in _own_fields_first(owner) if key not in left_out and (only is None or key in only)]

        @functools.wraps(command)
        def run(**values: Any) -> None:
            flags = values.pop("flags", {}) | {key: values.pop(key) for key in fields}
            command(flags={key: value for key, value in flags.items() if value not in (None, [])}, **values)

        # Typer makes its options from the signature and the annotations.
        added = [_parameter(owner, key, (named or {}).get(key, key), key in required) for key in fields]
        parameters = [*added, *(item.replace(kind=item.KEYWORD_ONLY) for item in own.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _own_fields_first(owner: type[Settings]) -> list[str]:
    declared = [key for base in owner.__mro__ for key in inspect.get_annotations(base)]
    return [key for key in dict.fromkeys(["model", "data", *declared]) if key in owner.model_fields]


def _parameter(owner: type[Settings], key: str, name: str, is_required: bool) -> inspect.Parameter:
    info = owner.model_fields[key]
    mark = next((mark for mark in info.metadata if isinstance(mark, Flag)), Flag(_metavar(info.annotation, name)))
    description = " ".join((info.description or "").split())
    option = typer.Option(*filter(None, (flag_of(name), mark.alias)), metavar=mark.metavar, help=description)
    kind: Any = str | None
    if info.annotation is bool:
        kind = bool | None
    elif get_origin(info.annotation) in (tuple, dict):
        kind = list[str] | None
    default = inspect.Parameter.empty if is_required else None
    return inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


def _metavar(annotation: Any, name: str) -> str:
    """A choice's values, N for a number, or else the flag's last word."""
    while get_origin(annotation) not in (None, Literal):
        annotation = get_args(annotation)[0]
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    return {bool: "", int: "N", float: "N"}.get(annotation, flag_of(name).rpartition("-")[2].upper())
