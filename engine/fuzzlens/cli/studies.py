"""The command that compares strategies and criteria: `study`."""

from functools import partial
from typing import Annotated

import typer

from fuzzlens.cli import foreground, options
from fuzzlens.cli.options import Text
from fuzzlens.settings import files
from fuzzlens.settings.study import StudySettings

_study_setting = partial(options.setting, owner=StudySettings)
_Texts = list[str] | None


@options.with_model_and_data_flags
def study(
    context: typer.Context,
    source: Annotated[Text, typer.Argument(metavar="[example | FILE.toml]", help="What the flags override.")] = None,
    strategies: Annotated[_Texts, _study_setting("strategies", "S", "--strategy")] = None,
    criteria: Annotated[_Texts, _study_setting("criteria", "CRITERION", "--criterion")] = None,
    models: Annotated[_Texts, _study_setting("models", "M", "--model")] = None,
    weights: Annotated[_Texts, typer.Option(metavar="FILE", help="A checkpoint. Each is a model of the study.")] = None,
    repeats: Annotated[Text, _study_setting("repeats", "N")] = None,
    passes: Annotated[Text, _study_setting("passes", "N")] = None,
    data: options.Data = None,
    profile_data: options.ProfileData = None,
    referee: Annotated[Text, _study_setting("referee", "M|none")] = None,
    peers: Annotated[_Texts, _study_setting("peers", "M", "--peer")] = None,
    seeds: Annotated[Text, _study_setting("seeds", "N")] = None,
    mutators: Annotated[_Texts, _study_setting("mutators", "NAME", "--mutator")] = None,
    distinct: Annotated[Text, _study_setting("distinct", "class|mutator")] = None,
    counted: Annotated[Text, _study_setting("counted", "passing|valid|failures")] = None,
    layers: options.Layers = None,
    batch_size: Annotated[Text, _study_setting("batch_size", "N")] = None,
    workers: Annotated[Text, _study_setting("workers", "N")] = None,
    scheduler: Annotated[Text, _study_setting("scheduler", "ADDRESS")] = None,
    random_seed: options.RandomSeed = None,
    device: options.Device = None,
    name: options.Name = None,
    as_json: options.Json = False,
) -> None:
    """Run strategies × criteria × models × repeats at an equal budget, and say what differs. Ctrl-C pauses."""
    values = files.read_values(source, files.STUDIES) if source else {}
    values |= options.given(context.params, StudySettings)
    foreground.start(StudySettings.build(values), as_json)
