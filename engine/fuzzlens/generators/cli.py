"""The `generator` commands."""

from dataclasses import asdict
from typing import Annotated

import typer

from fuzzlens.commands import foreground, options
from fuzzlens.commands.options import Flags, app, flags_of
from fuzzlens.gan.objective import Objective
from fuzzlens.generators.settings import OBJECTIVE_FLAGS, GeneratorSettings
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.progress import progress_bar
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.settings import bundled
from fuzzlens.settings.run import RunSettings
from fuzzlens.views import terminal
from fuzzlens.views.account import to_json
from fuzzlens.views.view import Table

generator = typer.Typer(
    help="Train, list and measure FuzzGAN's generators.", no_args_is_help=True, rich_markup_mode=None
)
app.add_typer(generator, name="generator")


@generator.command()
@flags_of(GeneratorSettings, without=["objective"])
@flags_of(Objective, named=OBJECTIVE_FLAGS)
def train(flags: Flags, as_json: options.Json = False) -> None:
    """Train a generator. Ctrl-C pauses the run, and loses nothing."""
    objective = {key: flags.pop(key) for key in OBJECTIVE_FLAGS if key in flags}
    objective["layers"] = ",".join(objective.get("layers", ()))
    foreground.start(GeneratorSettings.build({**flags, "objective": objective}), as_json)


@generator.command("list")
def list_generators(as_json: options.Json = False) -> None:
    """List the generators that a campaign can use."""
    trained = {store.id: store.settings.model for store in list_runs(GeneratorStore) if store.product.exists()}
    models = bundled.GENERATORS | trained
    if as_json:
        terminal.print_json({"generators": [{"generator": name, "model": model} for name, model in models.items()]})
    else:
        terminal.print_block(Table(("generator", "made for"), list(models.items()), text_columns=2))


@generator.command()
@flags_of(RunSettings, only=["device"])
def quality(
    flags: Flags,
    source: Annotated[str, typer.Argument(metavar="G", help="A bundled name, a training's id or a file.")],
    as_json: options.Json = False,
) -> None:
    """Measure a generator against its model and its data."""
    with progress_bar(in_command=True) as bar:
        bar("Measuring", 0)
        from fuzzlens.generators.explorer import GeneratorExplorer

        explorer = GeneratorExplorer(source, RunSettings.build(flags).device)
        result = explorer.assess()
    warnings = [*explorer.warnings, *explorer.diagnosis(result)]
    terminal.print_notes(warnings)
    if as_json:
        terminal.print_json(asdict(result) | to_json(explorer.facts, warnings))
    else:
        terminal.print_account(explorer.facts)
        caption = f"Labels, scores and features are by {result.judge}. The real images are {result.real_images}."
        terminal.print_block(Table(("", "generated", "real"), result.rows(), caption=caption))
