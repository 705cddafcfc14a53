"""The commands that put images through a model: `run` and `coverage`."""

from dataclasses import asdict, replace
from typing import Annotated, Any

import typer

from fuzzlens.cli import display, foreground, options, terminal
from fuzzlens.cli.options import Text, setting
from fuzzlens.settings import CampaignSettings, files
from fuzzlens.settings.base import Component
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import spell
from fuzzlens.settings.strategies import StrategySettings

_DO_NOT_REWRAP = "\b\n"  # starts a paragraph of help whose lines Click must keep


def catalogue() -> str:
    """The end of the help of `run`: every name that a flag takes, with its parameters and their defaults."""
    sections = [f"{_DO_NOT_REWRAP}Presets: {', '.join(files.preset_names())}"]
    for family in (StrategySettings, MutatorSettings, CriterionSettings, ConstraintSettings):
        sections.append(_DO_NOT_REWRAP + _family_help(family))
    sections.append("A mutator's parameter is a value (10), a list (5,10) or a range (-25..25).")
    return "\n\n".join(sections)


def _family_help(family: type[Component]) -> str:
    lines = [f"Each {family.family}, with its defaults:"]
    for name, member in family.members.items():
        defaults = [f"{key}={spell(value)}" for key, value in member()]
        lines.append(f"  {':'.join([name, *defaults])}")
        lines.append(f"      {member.summary()}")
    return "\n".join(lines)


@options.with_model_and_data_flags
def run(
    context: typer.Context,
    source: options.Source = None,
    model: options.Model = None,
    peers: Annotated[list[str] | None, setting("peers", "M", "--peer")] = None,
    referee: Annotated[Text, setting("referee", "M|learn|none")] = None,
    generator: Annotated[Text, setting("generator", "G")] = None,
    data: options.Data = None,
    profile_data: options.ProfileData = None,
    strategy: Annotated[Text, setting("strategy", "S")] = None,
    mutators: Annotated[list[str] | None, setting("mutators", "NAME", "--mutator")] = None,
    distinct: Annotated[Text, setting("distinct", "class|mutator")] = None,
    guide: Annotated[Text, setting("guide", "CRITERION")] = None,
    criteria: options.Criteria = None,
    seeds: Annotated[Text, setting("seeds", "N")] = None,
    inputs: Annotated[Text, setting("inputs", "N")] = None,
    passes: Annotated[Text, setting("passes", "N")] = None,
    seconds: Annotated[Text, setting("seconds", "N")] = None,
    coverage: Annotated[Text, setting("coverage", "SHARE", "--target-coverage")] = None,
    constraint: Annotated[Text, setting("constraint", "C")] = None,
    counted: Annotated[Text, setting("counted", "passing|valid|failures")] = None,
    layers: options.Layers = None,
    referee_confidence: Annotated[Text, setting("referee_confidence", "SHARE")] = None,
    random_seed: options.RandomSeed = None,
    device: options.Device = None,
    batch_size: options.BatchSize = None,
    precision: Annotated[Text, setting("precision", "float32|bfloat16|float16")] = None,
    name: options.Name = None,
    max_findings: options.MaxFindings = None,
    as_json: options.Json = False,
) -> None:
    """Fuzz a model. Ctrl-C pauses the run, and loses nothing."""
    foreground.start(settings_from(source, context.params), as_json, max_findings)


def settings_from(source: str | None, parameters: dict[str, Any]) -> CampaignSettings:
    """The settings in a preset or a file, if one is named, with a command's flags on top."""
    values = files.read_values(source) if source else {}
    return CampaignSettings.build(files.override(values, options.to_values(parameters)))


@options.with_model_and_data_flags
def coverage(
    context: typer.Context,
    model: Annotated[str, setting("model", "M")],
    data: Annotated[str, typer.Option(metavar="D", help="The images to measure, named as for `run`.")],
    profile_data: options.ProfileData = None,
    layers: options.Layers = None,
    criteria: Annotated[
        list[str] | None, typer.Option("--criterion", metavar="CRITERION", help="What to measure; may be repeated.")
    ] = None,
    device: options.Device = None,
    batch_size: options.BatchSize = None,
    as_json: options.Json = False,
) -> None:
    """Measure the coverage of a set of images, with no fuzzing."""
    settings = settings_from(None, context.params)
    settings.require_same_task()
    to_measure = settings.criteria or settings.tracked
    with terminal.progress_bar() as bar:
        from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest

        tested = ModelUnderTest.open(settings, InMemoryInputs(), to_measure)
        result = replace(tested.measure(to_measure, settings.layers, bar), tested=tested.facts)
    if as_json:
        terminal.print_notes(result.warnings)
        terminal.print_json({**asdict(result), "warnings": result.warnings})
    else:
        display.print_measurement(result)
