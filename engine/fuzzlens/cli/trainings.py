"""The commands that train: `generator ...` and `repair`."""

from dataclasses import asdict
from functools import partial
from typing import Annotated

import typer

from fuzzlens.cli import display, foreground, options
from fuzzlens.cli.options import Text
from fuzzlens.runs import GeneratorStore, list_runs
from fuzzlens.settings import bundled
from fuzzlens.settings.generator import GeneratorSettings, Objective
from fuzzlens.settings.repair import RepairSettings

generator = typer.Typer(
    help="Train, list and measure FuzzGAN's generators.", no_args_is_help=True, rich_markup_mode=None
)
_of_training = partial(options.setting, owner=GeneratorSettings)
_of_objective = partial(options.setting, owner=Objective)
_of_repair = partial(options.setting, owner=RepairSettings)


@generator.command()
def train(
    context: typer.Context,
    model: Annotated[Text, _of_training("model", "M")] = None,
    weights: options.Weights = None,
    classes: options.Classes = None,
    size: options.Size = None,
    normalise: options.Normalise = None,
    only_layers: options.OnlyLayers = None,
    mapping: options.Mapping = None,
    data: Annotated[Text, _of_training("data", "D")] = None,
    referee: Annotated[Text, _of_training("referee", "M|none")] = None,
    referee_weights: options.RefereeWeights = None,
    reuse: Annotated[Text, _of_training("reuse", "G")] = None,
    learn_steps: Annotated[Text, _of_training("learn_steps", "N")] = None,
    steer_steps: Annotated[Text, _of_training("steer_steps", "N")] = None,
    kind: Annotated[Text, _of_objective("kind", "bounded|paper", "--objective")] = None,
    error: Annotated[Text, _of_objective("error", "W", "--lambda1")] = None,
    neuron: Annotated[Text, _of_objective("neuron", "W", "--lambda2")] = None,
    per_layer: Annotated[list[str] | None, _of_objective("layers", "LAYER=W", "--layer")] = None,
    keeper: Annotated[Text, _of_objective("keeper", "W")] = None,
    anchor: Annotated[Text, _of_objective("anchor", "W")] = None,
    random_seed: options.RandomSeed = None,
    device: options.Device = None,
    name: options.Name = None,
    as_json: options.Json = False,
) -> None:
    """Train a generator. Ctrl-C pauses the run, and loses nothing."""
    objective = options.given(context.params, Objective) | {"layers": ",".join(per_layer or ())}
    values = options.given(context.params, GeneratorSettings) | {"objective": objective}
    foreground.start(GeneratorSettings.build(values), as_json)


@generator.command("list")
def list_generators(as_json: options.Json = False) -> None:
    """List the generators that a campaign can use."""
    trained = {store.id: store.settings.model for store in list_runs(GeneratorStore) if store.product.exists()}
    rows = [{"generator": name, "model": model} for name, model in (bundled.GENERATORS | trained).items()]
    if as_json:
        display.print_json({"generators": rows})
    else:
        display.print_table(("generator", "made for"), [tuple(row.values()) for row in rows], left=2)


@generator.command()
def quality(
    source: Annotated[str, typer.Argument(metavar="G", help="A bundled name, a training's id or a file.")],
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Measure a generator against its model and its data."""
    with display.progress_bar() as bar:
        bar("Measuring", 0)
        from fuzzlens.training.explorer import GeneratorExplorer

        studio = GeneratorExplorer(source, GeneratorSettings.build({"device": device or "auto"}).device)
        result = studio.assess()
    display.print_notes([*studio.warnings, *result.notes])
    if as_json:
        display.print_json(asdict(result))
    else:
        display.print_table(("", "generated", "real"), result.rows())
        print(f"Labels, scores and features are by {result.judge}.")


def repair(
    context: typer.Context,
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Campaigns on one model, with confirmed findings.")
    ],
    data: Annotated[Text, _of_repair("data", "D")] = None,
    epochs: Annotated[Text, _of_repair("epochs", "N")] = None,
    rate: Annotated[Text, _of_repair("rate", "R")] = None,
    share: Annotated[Text, _of_repair("share", "SHARE")] = None,
    findings: Annotated[Text, _of_repair("findings", "N")] = None,
    fresh_inputs: Annotated[Text, _of_repair("fresh_inputs", "N")] = None,
    random_seed: options.RandomSeed = None,
    device: options.Device = None,
    name: options.Name = None,
    as_json: options.Json = False,
) -> None:
    """Retrain a copy of a model on its findings, beside a control. The original is never changed."""
    foreground.start(RepairSettings.build(options.given(context.params, RepairSettings)), as_json)
