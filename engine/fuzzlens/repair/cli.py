"""The `repair` command."""

from typing import Annotated

import typer

from fuzzlens.commands import foreground, options
from fuzzlens.commands.options import Flags, app, flags_of
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.repair.sources import choose_settings


@app.command()
@flags_of(RepairSettings)
def repair(
    flags: Flags,
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="An audit, or scorecards or campaigns of one model.")
    ],
    as_json: options.Json = False,
) -> None:
    """Retrain a copy of a model against what broke it, beside controls. The original is never changed."""
    foreground.start(choose_settings({**flags, "runs": runs}), as_json)
