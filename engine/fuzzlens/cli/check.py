"""`fuzzlens check`: whether a model and its data are fit to fuzz."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fuzzlens.cli import display, options, terminal
from fuzzlens.cli.campaigns import settings_from
from fuzzlens.cli.options import Text, setting
from fuzzlens.errors import SettingsError
from fuzzlens.text import plural, shell_command

if TYPE_CHECKING:
    from fuzzlens.health.results import Health

_MARKS = {"good": "ok", "warning": "warning", "fault": "FAULT"}
_MAX_ROWS = 20


@options.with_model_and_data_flags
def check(
    context: typer.Context,
    source: options.Source = None,
    model: options.Model = None,
    data: options.Data = None,
    referee: Annotated[Text, setting("referee", "M|learn|none")] = None,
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
    with terminal.progress_bar() as bar:
        from fuzzlens.health.examination import check_health

        health = check_health(settings, on_progress=bar)
    if as_json:
        terminal.print_json(_to_json(health))
    else:
        _print_health(health)
        if list_layers:
            _print_layers(health)
    if health.fault:
        raise SettingsError(health.fault.detail)


def _to_json(health: "Health") -> dict[str, Any]:
    plain = asdict(health)
    del plain["views"]  # pictures, which only the dashboard shows
    plain["likely_mapping"] = health.likely_mapping
    plain["warnings"] = health.warnings
    return plain


def _print_health(health: "Health") -> None:
    if health.images:
        shape = "×".join(map(str, health.shape))
        print(f"{plural(health.images, 'image')}, seen by the model as {shape}.")
    display.print_account(health.tested)
    terminal.print_notes(health.notes)
    for result in health.checks:
        # A fault's detail is printed last, as the command's error.
        detail = "" if result.status == "fault" else result.detail
        print(f"  {_MARKS[result.status]:8}{result.name:16}{result.value:>9}  {detail}".rstrip())
    if health.groups:
        accuracy_check = health.checks[0]
        if accuracy_check.status != "good":
            _print_groups(health)
            _print_suggested_flags(health)
    if health.skipped:
        print(f"\n{plural(len(health.skipped), 'file')} left out (--json lists them all):")
        for line in health.skipped[:_MAX_ROWS]:
            print(f"  {line}")


def _print_layers(health: "Health") -> None:
    rows = [(layer.name, layer.kind, f"{layer.width:,}") for layer in health.layers]
    terminal.print_table(("layer", "kind", "neurons"), rows, left=2)


def _print_groups(health: "Health") -> None:
    """Print what the model makes of each label's images, those that it mostly gets wrong first."""
    groups = [group for group in health.groups if group.mostly is not None]
    mostly_wrong = [group for group in groups if group.mostly != group.target]
    mostly_right = [group for group in groups if group.mostly == group.target]
    rows = [
        (
            group.label,
            _class_name(health, group.target),
            _class_name(health, group.mostly),
            f"{group.share:.0%}",
            f"{group.images:,}",
        )
        for group in mostly_wrong + mostly_right
    ]
    print()
    terminal.print_table(("label", "class", "mostly read as", "share", "images"), rows[:_MAX_ROWS], left=3)


def _class_name(health: "Health", number: int | None) -> str:
    if number is None:
        return "?"
    if number < 0:
        return "left out"
    return health.class_names[number]


def _print_suggested_flags(health: "Health") -> None:
    flags = []
    for key, value in health.fix.items():
        flags += [f"--{key.replace('_', '-')}", value]
    if not flags and len(health.groups) <= _MAX_ROWS:
        for pair in health.likely_mapping:
            flags += ["--map", pair]
    if flags:
        print(f"If that is right, add: {shell_command(flags)}")
