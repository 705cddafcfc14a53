"""The `fuzzlens` command."""

import io
import sys

import typer

from fuzzlens.cli import (
    assessments,
    campaigns,
    check,
    dashboard,
    diffs,
    doctor,
    foreground,
    judging,
    replays,
    scorecards,
    stored,
    studies,
    trainings,
)
from fuzzlens.cli.exit_codes import ExitCode
from fuzzlens.errors import FuzzLensError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.callback(invoke_without_command=True)(dashboard.serve)
app.command()(assessments.assess)
app.command(epilog=campaigns.catalogue())(campaigns.run)
app.command(epilog=scorecards.CATALOGUE)(scorecards.scorecard)
app.command(epilog=scorecards.CATALOGUE)(diffs.diff)
app.command()(replays.replay)
app.command()(judging.judge)
app.command()(campaigns.coverage)
app.command()(stored.runs)
app.command()(stored.pause)
app.command()(stored.stop)
app.command()(foreground.resume)
app.command()(stored.export)
app.command()(check.check)
app.command()(doctor.doctor)
app.command()(studies.study)
app.command()(trainings.repair)
app.add_typer(trainings.generator, name="generator")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a narrow encoding has no α or ±
    try:
        app(prog_name="fuzzlens")
    except FuzzLensError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(ExitCode.BAD_INPUT)
