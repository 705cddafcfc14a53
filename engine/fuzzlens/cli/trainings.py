"""The commands that train: `generator ...` and `repair`."""

from dataclasses import asdict
from functools import partial
from typing import Annotated

import typer

from fuzzlens.cli import display, foreground, options, terminal
from fuzzlens.cli.options import Text
from fuzzlens.presentation import account
from fuzzlens.repair.sources import choose_settings
from fuzzlens.runs import GeneratorStore, list_runs
from fuzzlens.settings import bundled
from fuzzlens.settings.generator import GeneratorSettings, Objective
from fuzzlens.settings.repair import RepairSettings

generator = typer.Typer(
    help="Train, list and measure FuzzGAN's generators.", no_args_is_help=True, rich_markup_mode=None
)
_training_setting = partial(options.setting, owner=GeneratorSettings)
_objective_setting = partial(options.setting, owner=Objective)
_repair_setting = partial(options.setting, owner=RepairSettings)


@generator.command()
@options.with_model_and_data_flags
def train(
    context: typer.Context,
    model: Annotated[Text, _training_setting("model", "M")] = None,
    data: Annotated[Text, _training_setting("data", "D")] = None,
    referee: Annotated[Text, _training_setting("referee", "M|none")] = None,
    reuse: Annotated[Text, _training_setting("reuse", "G")] = None,
    architecture: Annotated[Text, _training_setting("architecture", "auto|small|photo")] = None,
    precision: Annotated[Text, _training_setting("precision", "float32|bfloat16")] = None,
    pose: Annotated[bool | None, _training_setting("pose", "", "--pose")] = None,
    learn_steps: Annotated[Text, _training_setting("learn_steps", "N")] = None,
    steer_steps: Annotated[Text, _training_setting("steer_steps", "N")] = None,
    kind: Annotated[Text, _objective_setting("kind", "bounded|paper", "--objective")] = None,
    error: Annotated[Text, _objective_setting("error", "W", "--lambda1")] = None,
    neuron: Annotated[Text, _objective_setting("neuron", "W", "--lambda2")] = None,
    per_layer: Annotated[list[str] | None, _objective_setting("layers", "LAYER=W", "--layer")] = None,
    keeper: Annotated[Text, _objective_setting("keeper", "W")] = None,
    anchor: Annotated[Text, _objective_setting("anchor", "W")] = None,
    random_seed: options.RandomSeed = None,
    device: options.Device = None,
    name: options.Name = None,
    as_json: options.Json = False,
) -> None:
    """Train a generator. Ctrl-C pauses the run, and loses nothing."""
    objective = options.given(context.params, Objective)
    objective["layers"] = ",".join(per_layer or ())
    values = options.given(context.params, GeneratorSettings)
    values["objective"] = objective
    foreground.start(GeneratorSettings.build(values), as_json)


@generator.command("list")
def list_generators(as_json: options.Json = False) -> None:
    """List the generators that a campaign can use."""
    trained = {store.id: store.settings.model for store in list_runs(GeneratorStore) if store.product.exists()}
    models = bundled.GENERATORS | trained
    if as_json:
        terminal.print_json({"generators": [{"generator": name, "model": model} for name, model in models.items()]})
    else:
        terminal.print_table(("generator", "made for"), models.items(), left=2)


@generator.command()
def quality(
    source: Annotated[str, typer.Argument(metavar="G", help="A bundled name, a training's id or a file.")],
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Measure a generator against its model and its data."""
    with terminal.progress_bar() as bar:
        bar("Measuring", 0)
        from fuzzlens.training.explorer import GeneratorExplorer

        settings = GeneratorSettings.build({"device": device or "auto"})  # validates the device's name
        explorer = GeneratorExplorer(source, settings.device)
        result = explorer.assess()
    warnings = list(dict.fromkeys([*explorer.warnings, *result.notes]))
    terminal.print_notes(warnings)
    if as_json:
        terminal.print_json(asdict(result) | account.to_json(explorer.facts, warnings))
    else:
        display.print_account(explorer.facts)
        terminal.print_table(("", "generated", "real"), result.rows())
        print(f"Labels, scores and features are by {result.judge}.")


@options.with_data_flags
def repair(
    context: typer.Context,
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Scorecards or campaigns of one model.")],
    data: Annotated[Text, _repair_setting("data", "D")] = None,
    epochs: Annotated[Text, _repair_setting("epochs", "N")] = None,
    rate: Annotated[Text, _repair_setting("rate", "R")] = None,
    share: Annotated[Text, _repair_setting("share", "SHARE")] = None,
    findings: Annotated[Text, _repair_setting("findings", "N")] = None,
    fresh_inputs: Annotated[Text, _repair_setting("fresh_inputs", "N")] = None,
    random_seed: options.RandomSeed = None,
    device: options.Device = None,
    name: options.Name = None,
    as_json: options.Json = False,
    method: Annotated[Text, _repair_setting("method", "weakness|findings")] = None,
    unchecked: Annotated[bool | None, _repair_setting("unchecked", "", "--unchecked")] = None,
    train_layers: Annotated[list[str] | None, _repair_setting("train_layers", "LAYERS")] = None,
    conditions: Annotated[list[str] | None, _repair_setting("conditions", "NAME", "--condition")] = None,
    worst: Annotated[Text, _repair_setting("worst", "N")] = None,
    severity: Annotated[Text, _repair_setting("severity", "1..5")] = None,
    draws: Annotated[Text, _repair_setting("draws", "N")] = None,
    steps: Annotated[Text, _repair_setting("steps", "N")] = None,
    images: Annotated[Text, _repair_setting("images", "N")] = None,
) -> None:
    """Retrain a copy of a model against what broke it, beside controls. The original is never changed.

    Without --method, a scorecard or a survey gets the method weakness, and any other campaign gets findings.
    """
    values = options.given(context.params, RepairSettings)
    foreground.start(choose_settings(values, as_first_release=True), as_json)
