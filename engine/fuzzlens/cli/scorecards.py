"""The `scorecard` command."""

from functools import partial
from typing import Annotated

import typer

from fuzzlens.cli import foreground, options
from fuzzlens.cli.options import Text
from fuzzlens.cli.reporters import junit_writer
from fuzzlens.errors import SettingsError
from fuzzlens.settings.scorecard import UNUSED_SETTINGS, ScorecardSettings

_setting = partial(options.setting, owner=ScorecardSettings)
CATALOGUE = f"Conditions: {', '.join(ScorecardSettings.default_of('conditions'))}."


@partial(options.with_model_and_data_flags, without=UNUSED_SETTINGS)
def scorecard(
    context: typer.Context,
    model: Annotated[Text, _setting("model", "M")] = None,
    data: Annotated[Text, _setting("data", "D")] = None,
    conditions: Annotated[list[str] | None, _setting("conditions", "NAME", "--condition")] = None,
    images: Annotated[Text, _setting("images", "N")] = None,
    traffic: Annotated[list[str] | None, _setting("traffic", "NAME=SHARE")] = None,
    min_accuracy: Annotated[list[str] | None, _setting("min_accuracy", "[NAME=]SHARE")] = None,
    worst_case: Annotated[bool | None, _setting("worst_case", "", "--worst-case")] = None,
    eps: Annotated[list[str] | None, _setting("eps", "EPS")] = None,
    attack_images: Annotated[Text, _setting("attack_images", "N")] = None,
    attack_steps: Annotated[Text, _setting("attack_steps", "N")] = None,
    attack_queries: Annotated[Text, _setting("attack_queries", "N")] = None,
    fill: Annotated[Text, _setting("fill", "auto|reflect|COLOUR")] = None,
    batch_size: Annotated[Text, _setting("batch_size", "N")] = None,
    random_seed: options.RandomSeed = None,
    device: options.Device = None,
    name: options.Name = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
) -> None:
    """Measure how often a model fails under each condition, at five severities. Ctrl-C pauses the run."""
    values = options.given(context.params, ScorecardSettings)
    settings = ScorecardSettings.build(values)
    if junit and not settings.min_accuracy:
        raise SettingsError("With no floor, the JUnit file would have nothing to pass or fail. Give --min-accuracy.")
    foreground.start(settings, as_json, on_end=junit_writer(junit))
