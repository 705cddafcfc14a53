"""The `doctor` command."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from fuzzlens.cli import options, terminal
from fuzzlens.cli.exit_codes import ExitCode
from fuzzlens.settings import CampaignSettings

if TYPE_CHECKING:
    from fuzzlens.health.doctor import Diagnosis


def doctor(device: options.Device = None, as_json: options.Json = False) -> None:
    """Run each kind of step on the CPU and on the GPU, compare and time them, and print a report. Exit 1 on a fault."""
    settings = CampaignSettings.build({"device": device or "auto"})  # validates the device's name
    with terminal.progress_bar() as bar:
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
    terminal.print_table(["check", "result", "cpu", *gpu_columns], rows, left=2)
    print()
    for line in (*diagnosis.warnings, *diagnosis.problems):
        print(line)
    if not diagnosis.problems:
        print(f"Every step agrees on {diagnosis.device} and cpu." if has_gpu else "Every step runs on the CPU.")


def _milliseconds(seconds: float | None) -> str:
    return "–" if seconds is None else f"{1000 * seconds:,.0f} ms"
