"""The commands that put images through a model: `run`, `resume` and `coverage`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fuzzlens import worker
from fuzzlens.cli import display, options
from fuzzlens.cli.options import Text, setting
from fuzzlens.errors import describe
from fuzzlens.records import Progress, State
from fuzzlens.runs import RunStore, control, create_run, open_store, summary
from fuzzlens.settings import CampaignSettings, files
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import spell
from fuzzlens.settings.strategies import StrategySettings

if TYPE_CHECKING:
    from fuzzlens.campaign.loop import Campaign


def catalogue() -> str:
    """Every name that a flag takes, with its parameters and their defaults."""
    sections = [f"\b\nPresets: {', '.join(files.preset_names())}"]
    for family in (StrategySettings, MutatorSettings, CriterionSettings, ConstraintSettings):
        lines = [f"\b\nEach {family.family}, with its defaults:"]
        for name, member in family.members.items():
            spelling = ":".join([name, *(f"{key}={spell(value)}" for key, value in member())])
            lines.append(f"  {spelling}\n      {member.summary()}")
        sections.append("\n".join(lines))
    return "\n\n".join([*sections, "A mutator's parameter is a value (10), a list (5,10) or a range (-25..25)."])


def run(
    context: typer.Context,
    source: Annotated[Text, typer.Argument(metavar="[PRESET | FILE.toml]", help="What the flags override.")] = None,
    model: options.Model = None,
    weights: options.Weights = None,
    referee: Annotated[Text, setting("referee", "M|none")] = None,
    data: options.Data = None,
    profile_data: options.ProfileData = None,
    strategy: Annotated[Text, setting("strategy", "S")] = None,
    mutators: Annotated[list[str] | None, setting("mutators", "NAME", "--mutator")] = None,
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
    random_seed: Annotated[Text, setting("random_seed", "N")] = None,
    device: options.Device = None,
    batch_size: options.BatchSize = None,
    name: Annotated[Text, setting("name", "TEXT")] = None,
    as_json: options.Json = False,
) -> None:
    """Fuzz a model. Ctrl-C pauses the run, and loses nothing."""
    settings = settings_from(source, context.params)
    with display.progress_bar() as bar:
        from fuzzlens.campaign.loop import Campaign
        from fuzzlens.campaign.parts import Parts

        campaign = Campaign(Parts.build(settings), bar)
    _see_through(create_run(settings), campaign, as_json)


def settings_from(source: str | None, parameters: dict[str, Any]) -> CampaignSettings:
    values = files.read_values(source) if source else {}
    return CampaignSettings.build(files.override(values, options.to_values(parameters)))


def resume(name: options.RunName, as_json: options.Json = False) -> None:
    """Carry on with a paused, interrupted or failed run."""
    store = open_store(name)
    if control.status(store).state == State.FINISHED:
        print(f"Run {store.id} has already finished.", file=sys.stderr)
        display.print_run(store, as_json)
        return
    control.require_resumable(store)
    with display.progress_bar() as bar:
        from fuzzlens.campaign import runner

        campaign = runner.prepare(store, None, bar)
    control.requeue(store, step=campaign.progress.step)
    _see_through(store, campaign, as_json)


def _see_through(store: RunStore, campaign: "Campaign", as_json: bool) -> None:
    print(f"Run {store.id} on {campaign.setup.device}", file=sys.stderr, flush=True)
    exit_code = 0
    try:
        with display.progress_bar() as bar:

            def watch(progress: Progress) -> None:
                found = summary.headline(progress, bool(campaign.setup.referee))
                bar("Fuzzing", summary.share_spent(store.settings, progress), f"{progress.inputs:,} inputs, {found}")

            bar("Queued", 0)
            worker.work(store, campaign, watch)
    except KeyboardInterrupt:
        exit_code = 130
    except Exception as error:
        print(f"Error: the run failed. {describe(error)}", file=sys.stderr)
        exit_code = 1
    display.print_run(store, as_json)
    raise typer.Exit(exit_code)


def coverage(
    context: typer.Context,
    model: Annotated[str, setting("model", "M")],
    data: Annotated[str, typer.Option(metavar="D", help="The images to measure: a bundled name or an .npz file.")],
    weights: options.Weights = None,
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
    wanted = settings.criteria or settings.tracked
    with display.progress_bar() as bar:
        from fuzzlens.campaign.subject import Subject, Supplied

        result = Subject.open(settings, Supplied(), wanted).measure(wanted, settings.layers, bar)
    if as_json:
        display.print_json(asdict(result))
    else:
        display.print_measurement(result)
