"""The commands of campaigns: `run`, `judge`, `weaknesses` and `coverage`."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from fuzzlens.campaign import verdicts
from fuzzlens.campaign.api import open_run
from fuzzlens.campaign.measuring.record import main_weaknesses
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.campaign.settings import Budget, CampaignSettings
from fuzzlens.campaign.view import coverage_table
from fuzzlens.commands import foreground, options
from fuzzlens.commands.exit_code import ExitCode
from fuzzlens.commands.options import Flags, app, flags_of
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.messages import Fix
from fuzzlens.progress import progress_bar
from fuzzlens.settings import files
from fuzzlens.settings.components import Component
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import spell
from fuzzlens.settings.strategies import StrategySettings
from fuzzlens.text import join_truncated, plural
from fuzzlens.views import terminal

_DEAD_NEURONS = 10
_DO_NOT_REWRAP = "\b\n"  # starts a paragraph of help whose lines Click must keep


def _catalogue() -> str:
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


@app.command(epilog=_catalogue())
@flags_of(CampaignSettings, without=["budget"])
@flags_of(Budget)
def run(
    flags: Flags,
    source: options.Source = None,
    max_findings: options.MaxFindings = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
) -> None:
    """Fuzz a model. Ctrl-C pauses the run, and loses nothing."""
    if junit and max_findings is None:
        raise SettingsError(
            "With no limit, the JUnit file would have nothing to pass or fail.", Fix("give one", "max_findings")
        )
    foreground.start(settings_from(source, flags), as_json, max_findings=max_findings, junit=junit)


def settings_from(source: str | None, flags: Flags) -> CampaignSettings:
    for key in flags.keys() & {"mutators", "criteria"}:  # `--criterion none` is how a flag asks for an empty list
        flags[key] = [item for item in flags[key] if item != "none"]
    return load_campaign(source, flags)


@app.command()
@flags_of(CampaignSettings, only=[key for key in CampaignSettings.model_fields if key.startswith("referee")])
def judge(
    flags: Flags, name: options.RunName, max_findings: options.MaxFindings = None, as_json: options.Json = False
) -> None:
    """Have a referee judge the findings of a finished or stopped campaign. Your own reviews are kept.

    With --referee, that one judges every finding afresh. Otherwise the run's own judges those that still wait, and a
    run that has none gets a learnt one.
    """
    campaign = open_run(name)
    aftermath = verdicts.plan(campaign.store, flags)
    if max_findings is not None:
        campaign.limit_findings(max_findings, for_good=aftermath is not None)
    if aftermath is None:
        print(f"Run {campaign.id} has no finding that waits for a verdict.", file=sys.stderr)
        foreground.print_and_exit(campaign, ExitCode.OK, as_json)
    if verdicts.objects_needed(campaign.store, aftermath):
        raise RunError(
            f"Run {campaign.id} tests objects that live in a Python program. Judge it there, with "
            f"fuzzlens.open_run({campaign.id!r}).judge(model, images, labels)."
        )
    job = campaign.begin_judging(aftermath, InMemoryInputs(), in_command=True)
    foreground.print_and_exit(campaign, foreground.work(campaign, job), as_json)


@app.command()
def weaknesses(
    name: options.RunName,
    passes: Annotated[
        int | None, typer.Option(help="The most passes of the model to spend. By default, a quarter of the search's.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Measure the main weaknesses of a finished or stopped campaign, on images that its search did not use.

    Those that are measured already are only shown, unless --passes is given.
    """
    campaign = open_run(name)
    if passes is None and main_weaknesses(campaign.store):
        foreground.print_and_exit(campaign, ExitCode.OK, as_json)
    aftermath = verdicts.plan_measuring(campaign.store, passes)
    if verdicts.objects_needed(campaign.store, aftermath):
        raise RunError(
            f"Run {campaign.id} tests objects that live in a Python program. Measure it there, with "
            f"fuzzlens.open_run({campaign.id!r}).measure_weaknesses(model, images, labels)."
        )
    job = campaign.begin_measuring(aftermath, InMemoryInputs())
    foreground.print_and_exit(campaign, foreground.work(campaign, job), as_json)


@app.command()
@flags_of(
    CampaignSettings,
    only=["model", "data", "profile_data", "layers", "criteria", "batch_size", *options.MODEL_AND_DATA],
    required=["model", "data"],
)
def coverage(flags: Flags, as_json: options.Json = False) -> None:
    """Measure the coverage of a set of images, with no fuzzing. With profile data, also find what they miss."""
    from fuzzlens.campaign.gap_search import measure_and_compare

    settings = settings_from(None, flags)
    with progress_bar(in_command=True) as bar:
        result, comparison = measure_and_compare(settings, bar)
    terminal.print_notes(result.warnings)
    if as_json:
        terminal.print_json(
            {**asdict(result), **(comparison.as_json() if comparison else {}), "warnings": result.warnings}
        )
        return
    terminal.print_account(result.tested)
    accuracy = "" if result.accuracy is None else f", {result.accuracy:.2%} classified correctly"
    print(f"{plural(result.images, 'image')}{accuracy}.")
    terminal.print_block(coverage_table(result.coverage, result.cells, result.neurons, result.layers))
    if result.dead:
        print(f"{plural(len(result.dead), 'dead neuron')}: {join_truncated(result.dead, _DEAD_NEURONS)}")
    if comparison:
        terminal.print_block(comparison.reference_table(result.coverage, result.cells))
        terminal.print_block(comparison.gaps_block(with_names=True))
