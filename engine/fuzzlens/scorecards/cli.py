"""The `scorecard` command."""

from fuzzlens.commands import foreground, options
from fuzzlens.commands.options import Flags, app, flags_of
from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.sweep.settings import CONDITIONS_HELP


@app.command(epilog=CONDITIONS_HELP)
@flags_of(ScorecardSettings)
def scorecard(flags: Flags, junit: options.Junit = None, as_json: options.Json = False) -> None:
    """Measure how often a model fails under each condition, at five severities. Ctrl-C pauses the run."""
    settings = ScorecardSettings.build(flags)
    if junit and not settings.min_accuracy:
        raise SettingsError(
            "With no floor, the JUnit file would have nothing to pass or fail.", Fix("give one", "min_accuracy")
        )
    foreground.start(settings, as_json, junit=junit)
