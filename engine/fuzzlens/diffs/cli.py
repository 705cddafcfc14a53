"""The `diff` command."""

from fuzzlens.commands import foreground, options
from fuzzlens.commands.options import Flags, app, flags_of
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.sweep.settings import CONDITIONS_HELP


@app.command(epilog=CONDITIONS_HELP)
@flags_of(DiffSettings)
def diff(flags: Flags, junit: options.Junit = None, as_json: options.Json = False) -> None:
    """Compare a new model with an old one on the same images, under every condition. Ctrl-C pauses the run."""
    foreground.start(DiffSettings.build(flags), as_json, junit=junit)
