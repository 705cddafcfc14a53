"""The `study` command."""

from typing import Annotated

import typer

from fuzzlens.commands import foreground, options
from fuzzlens.commands.options import Flags, app, flags_of
from fuzzlens.settings.files import STUDIES, read_values
from fuzzlens.study.settings import StudySettings


@app.command()
@flags_of(StudySettings, without=["answers_only"])
def study(
    flags: Flags,
    source: Annotated[
        str | None, typer.Argument(metavar="[example | FILE.toml]", help="What the flags override.")
    ] = None,
    weights: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A checkpoint. Each is a model of the study.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run strategies × criteria × models × repeats at an equal budget, and say what differs. Ctrl-C pauses."""
    values = read_values(source, STUDIES) if source else {}
    foreground.start(StudySettings.build(values | flags | ({"weights": weights} if weights else {})), as_json)
