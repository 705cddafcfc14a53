"""The `diff` command."""

from functools import partial
from typing import Annotated

import typer

from fuzzlens.cli import foreground, options
from fuzzlens.cli.options import Text
from fuzzlens.cli.reporters import junit_writer
from fuzzlens.settings.diff import DiffSettings
from fuzzlens.settings.scorecard import UNUSED_SETTINGS

_setting = partial(options.setting, owner=DiffSettings)


@partial(options.with_model_and_data_flags, without=UNUSED_SETTINGS, owner=DiffSettings)
def diff(
    context: typer.Context,
    model: Annotated[Text, _setting("model", "M")] = None,
    weights: options.Weights = None,
    new_model: Annotated[Text, _setting("new_model", "M")] = None,
    new_weights: Annotated[Text, _setting("new_weights", "FILE")] = None,
    data: Annotated[Text, _setting("data", "D")] = None,
    conditions: Annotated[list[str] | None, _setting("conditions", "NAME", "--condition")] = None,
    images: Annotated[Text, _setting("images", "N")] = None,
    fail_if_worse: Annotated[bool, _setting("fail_if_worse", "", "--fail-if-worse")] = False,
    tolerance: Annotated[Text, _setting("tolerance", "SHARE")] = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
    fill: Annotated[Text, _setting("fill", "auto|reflect|COLOUR")] = None,
    batch_size: Annotated[Text, _setting("batch_size", "N")] = None,
    random_seed: options.RandomSeed = None,
    device: options.Device = None,
    name: options.Name = None,
) -> None:
    """Compare a new model with an old one on the same images, under every condition. Ctrl-C pauses the run."""
    on_end = junit_writer(junit)
    foreground.start(DiffSettings.build(options.given(context.params, DiffSettings)), as_json, on_end=on_end)
