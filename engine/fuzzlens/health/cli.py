"""The commands that check a model with its data, and a machine: `check` and `doctor`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fuzzlens.campaign.cli import settings_from
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.commands import options
from fuzzlens.commands.exit_code import ExitCode
from fuzzlens.commands.options import Flags, app, flags_of
from fuzzlens.errors import SettingsError
from fuzzlens.health.results import Health
from fuzzlens.progress import progress_bar
from fuzzlens.settings.run import RunSettings, as_flags
from fuzzlens.text import plural, shell_command
from fuzzlens.views import terminal
from fuzzlens.views.view import Table

if TYPE_CHECKING:
    from fuzzlens.health.doctor import Diagnosis


_MARKS = {"good": "ok", "warning": "warning", "fault": "FAULT"}
_MAX_ROWS = 20


@app.command()
@flags_of(CampaignSettings, only=["model", "data", "referee", "layers", "batch_size", *options.MODEL_AND_DATA])
def check(
    flags: Flags,
    source: options.Source = None,
    list_layers: Annotated[bool, typer.Option("--list-layers", help="Print every layer's name and width.")] = False,
    as_json: options.Json = False,
) -> None:
    """Check a model on its data before any run. Exits 2 if a campaign could not start."""
    if not source and not {"model", "data"} <= flags.keys():
        raise SettingsError("There is nothing to check. Give --model and --data, or a preset or settings file.")
    settings = settings_from(source, flags)
    with progress_bar(in_command=True) as bar:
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


def _to_json(health: Health) -> dict[str, Any]:
    plain = asdict(health)
    del plain["views"]  # pictures, which only the dashboard shows
    plain["warnings"] = health.warnings
    return plain


def _print_health(health: Health) -> None:
    if health.images:
        shape = "×".join(map(str, health.shape))
        print(f"{plural(health.images, 'image')}, seen by the model as {shape}.")
    terminal.print_account(health.tested)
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


def _print_layers(health: Health) -> None:
    rows = [(layer.name, layer.kind, f"{layer.width:,}") for layer in health.layers]
    terminal.print_block(Table(("layer", "kind", "neurons"), rows, text_columns=2))


def _print_groups(health: Health) -> None:
    """Print what the model makes of each label's images, those that it mostly gets wrong first."""
    mostly_wrong = [group for group in health.groups if group.mostly != group.target]
    mostly_right = [group for group in health.groups if group.mostly == group.target]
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
    terminal.print_block(
        Table(("label", "class", "mostly read as", "share", "images"), rows[:_MAX_ROWS], text_columns=3)
    )


def _class_name(health: Health, number: int | None) -> str:
    if number is None:
        return "?"
    if number < 0:
        return "left out"
    return health.class_names[number]


def _print_suggested_flags(health: Health) -> None:
    if flags := as_flags(health.corrections):
        print(f"If that is right, add: {shell_command(flags)}")


@app.command()
@flags_of(RunSettings, only=["device"])
def doctor(flags: Flags, as_json: options.Json = False) -> None:
    """Run each kind of step on the CPU and on the GPU, compare and time them, and print a report. Exit 1 on a fault."""
    settings = RunSettings.build(flags)
    with progress_bar(in_command=True) as bar:
        bar("Loading", 0)
        from fuzzlens.health.doctor import diagnose

        diagnosis = diagnose(settings.device, on_progress=bar)
    if as_json:
        terminal.print_json(asdict(diagnosis) | {"problems": diagnosis.problems})
    else:
        _print_report(diagnosis)
    if diagnosis.problems:
        raise typer.Exit(ExitCode.RUN_FAILED)


def _print_report(diagnosis: "Diagnosis") -> None:
    for topic, text in diagnosis.machine.items():
        print(f"{topic}: {text}")
    print()
    has_gpu = diagnosis.device != "cpu"
    rows = []
    for outcome in diagnosis.outcomes:
        row = [outcome.check, "FAILED" if outcome.problem else "ok", _milliseconds(outcome.cpu_seconds)]
        if has_gpu:
            difference = "–" if outcome.difference is None else f"{outcome.difference:.1e}"
            row += [_milliseconds(outcome.device_seconds), difference]
        rows.append(row)
    gpu_columns = [diagnosis.device, "difference"] if has_gpu else []
    terminal.print_block(Table(["check", "result", "cpu", *gpu_columns], rows, text_columns=2))
    print()
    for line in (*diagnosis.warnings, *diagnosis.problems):
        print(line)
    if not diagnosis.problems:
        print(f"Every step agrees on {diagnosis.device} and cpu." if has_gpu else "Every step runs on the CPU.")


def _milliseconds(seconds: float | None) -> str:
    return "–" if seconds is None else f"{1000 * seconds:,.0f} ms"
