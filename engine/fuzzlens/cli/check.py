"""`fuzzlens check`: whether a model and its data are fit to fuzz."""

import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from fuzzlens.cli import display, options
from fuzzlens.cli.campaigns import settings_from
from fuzzlens.cli.options import Text, setting
from fuzzlens.errors import SettingsError
from fuzzlens.text import plural

if TYPE_CHECKING:
    from fuzzlens.health import Health

_MARKS = {"good": "ok", "warning": "warning", "fault": "FAULT"}
_MOST_ROWS = 20


def check(
    context: typer.Context,
    source: Annotated[Text, typer.Argument(metavar="[PRESET | FILE.toml]", help="What the flags override.")] = None,
    model: options.Model = None,
    data: options.Data = None,
    weights: options.Weights = None,
    classes: options.Classes = None,
    size: options.Size = None,
    normalise: options.Normalise = None,
    only_layers: options.OnlyLayers = None,
    mapping: options.Mapping = None,
    referee: Annotated[Text, setting("referee", "M|none")] = None,
    referee_weights: options.RefereeWeights = None,
    layers: options.Layers = None,
    device: options.Device = None,
    batch_size: options.BatchSize = None,
    list_layers: Annotated[bool, typer.Option("--list-layers", help="Print every layer's name and width.")] = False,
    as_json: options.Json = False,
) -> None:
    """Check a model on its data before any run. Exits 2 if a campaign could not start."""
    if not source and not (model and data):
        raise SettingsError("There is nothing to check. Give --model and --data, or a preset or settings file.")
    settings = settings_from(source, context.params)
    with display.progress_bar() as bar:
        from fuzzlens.health import check_health

        health = check_health(settings, on_progress=bar)
    if as_json:
        plain = {key: value for key, value in asdict(health).items() if key != "views"}
        display.print_json({**plain, "likely_mapping": health.likely_mapping})
    else:
        _print(health, list_layers)
    if health.fault:
        raise SettingsError(health.fault.detail)


def _print(health: "Health", list_layers: bool) -> None:
    if health.images:
        print(f"{plural(health.images, 'image')}, seen by the model as {'×'.join(map(str, health.shape))}.")
    display.print_notes(health.notes)
    for each in health.checks:
        detail = "" if each.status == "fault" else each.detail
        print(f"  {_MARKS[each.status]:8}{each.name:16}{each.value:>9}  {detail}".rstrip())
    if health.groups and health.checks[0].status != "good":
        _print_groups(health)
    if health.skipped:
        print(f"\n{plural(len(health.skipped), 'file')} left out (--json lists them all):")
        print(*(f"  {line}" for line in health.skipped[:_MOST_ROWS]), sep="\n")
    if list_layers:
        display.print_table(("layer", "kind", "neurons"), [(x.name, x.kind, f"{x.width:,}") for x in health.layers], 2)


def _print_groups(health: "Health") -> None:
    def name(number: int | None) -> str:
        return "?" if number is None else "left out" if number < 0 else health.class_names[number]

    groups = sorted((each for each in health.groups if each.mostly is not None), key=lambda x: x.target == x.mostly)
    rows = [(x.label, name(x.target), name(x.mostly), f"{x.share:.0%}", f"{x.images:,}") for x in groups[:_MOST_ROWS]]
    print()
    display.print_table(("label", "class", "mostly read as", "share", "images"), rows, left=3)
    flags = [word for key, value in health.fix.items() for word in (f"--{key}", value)]
    if len(health.groups) <= _MOST_ROWS and not flags:
        flags = [word for pair in health.likely_mapping for word in ("--map", pair)]
    if flags:
        print(f"If that is right, add: {shlex.join(flags)}")
