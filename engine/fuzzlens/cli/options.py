"""Flags that stand for settings. Their help is the settings' own description.

A command declares its own flags as parameters, and reads them all at once from `context.params` with `given`.
"""

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from fuzzlens.settings import Budget, CampaignSettings
from fuzzlens.settings.base import Settings
from fuzzlens.settings.data_options import DataOptions
from fuzzlens.settings.model_and_data import ModelAndDataSettings


def setting(field: str, metavar: str, *names: str, owner: type[Settings] = CampaignSettings) -> Any:
    """The option for a field of `owner` or of the budget. Without `names`, it is named after its parameter."""
    field_info = owner.model_fields.get(field) or Budget.model_fields[field]
    description = field_info.description or ""
    return typer.Option(*names, metavar=metavar, help=" ".join(description.split()))


# Values stay text here: the settings validate them, so a file and a flag get the same message.
Text = str | None
Model = Annotated[Text, setting("model", "M")]
Weights = Annotated[Text, setting("weights", "FILE")]
RefereeWeights = Annotated[Text, setting("referee_weights", "FILE")]
Data = Annotated[Text, setting("data", "D")]
ProfileData = Annotated[Text, setting("profile_data", "D")]
Layers = Annotated[Text, setting("layers", "weighted|deepxplore|fuzzgan")]
Criteria = Annotated[list[str] | None, setting("criteria", "CRITERION", "--criterion")]
Device = Annotated[Text, setting("device", "auto|cpu|cuda|mps")]
BatchSize = Annotated[Text, setting("batch_size", "N")]
RandomSeed = Annotated[Text, setting("random_seed", "N")]
Name = Annotated[Text, setting("name", "TEXT")]
MaxFindings = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="N",
        help="Exit 3 above N confirmed findings (with no referee, any not rejected), or if nothing could be tested.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result as JUnit XML, which CI shows.")]
Source = Annotated[Text, typer.Argument(metavar="[PRESET | FILE.toml]", help="What the flags override.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's id or name, the end of its id, or latest.")]


def with_model_and_data_flags(
    command: Callable[..., None], without: Collection[str] = (), owner: type[Settings] = ModelAndDataSettings
) -> Callable[..., None]:
    """Give a command every flag that describes a user's model and data. Their values arrive in `context.params`.

    `owner` is the command's own settings class, if that marks more of its fields as flags.
    """
    return _with_flags(command, owner, without)


def with_data_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Like `with_model_and_data_flags`, for a command that takes data but no model."""
    return _with_flags(command, DataOptions)


def _with_flags(
    command: Callable[..., None], owner: type[Settings], without: Collection[str] = ()
) -> Callable[..., None]:
    signature = inspect.signature(command)
    left_out = {*signature.parameters, *without}
    flags = [_as_parameter(field, owner) for field in owner.flags() if field not in left_out]

    @functools.wraps(command)
    def run(**parameters: Any) -> None:
        command(**{name: parameters[name] for name in signature.parameters})

    # Typer makes its options from the signature and the annotations.
    parameters = [*signature.parameters.values(), *flags]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _as_parameter(field: str, owner: type[Settings]) -> inspect.Parameter:
    flag = owner.flags()[field]
    is_repeatable = get_origin(owner.model_fields[field].annotation) is tuple
    kind = list[str] | None if is_repeatable else Text
    annotation = Annotated[kind, setting(field, flag.metavar, *flag.names, owner=owner)]  # type: ignore[valid-type]
    return inspect.Parameter(field, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def given(parameters: dict[str, Any], owner: type[Settings]) -> dict[str, Any]:
    """Those of a command's parameters that were given and are fields of `owner`."""
    not_given: tuple[Any, ...] = (None, [], ())
    return {key: value for key, value in parameters.items() if key in owner.model_fields and value not in not_given}


def to_values(parameters: dict[str, Any]) -> dict[str, Any]:
    """The campaign settings among a command's parameters. Budget flags make a whole new budget."""
    values = given(parameters, CampaignSettings)
    for key in ("mutators", "criteria"):
        if key in values:  # `--criterion none` is how a flag asks for an empty list
            values[key] = [item for item in values[key] if item != "none"]
    if budget := given(parameters, Budget):
        values["budget"] = budget
    return values
