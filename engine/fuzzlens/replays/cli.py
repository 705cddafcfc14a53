"""The `replay` command."""

import sys
from typing import Annotated

import typer

from fuzzlens.commands import options
from fuzzlens.commands.exit_code import ExitCode
from fuzzlens.commands.foreground import running_user_code
from fuzzlens.commands.options import Flags, app, flags_of
from fuzzlens.replays.api import open_suite
from fuzzlens.replays.settings import ReplaySettings
from fuzzlens.replays.view import replay_view
from fuzzlens.runs.saving import write_junit
from fuzzlens.views import terminal
from fuzzlens.views.junit import failure_text


@app.command()
@flags_of(ReplaySettings, required=["model"])
def replay(
    flags: Flags,
    source: Annotated[str, typer.Argument(metavar="RUN|SUITE", help="A .suite file, or a campaign's id or name.")],
    max_failing: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Exit 3 if more than N cases still fail, or if there are at most N."),
    ] = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
) -> None:
    """Show old findings to any model, and say which are fixed and which still fail."""
    settings = ReplaySettings.build(flags)
    suite = open_suite(source)
    with running_user_code() as bar:
        from fuzzlens.replays.job import replay_suite

        results = replay_suite(suite, settings, on_progress=bar)
    terminal.print_notes(results.warnings)
    if as_json:
        terminal.print_json(results.summary())
    else:
        terminal.print_account(results.facts)
        terminal.print_view(replay_view(results))
    checks = results.checks(max_failing or 0)
    if junit:
        write_junit(checks, junit)
    if max_failing is not None and (failure := failure_text(checks)):
        print(failure, file=sys.stderr)
        raise typer.Exit(ExitCode.GATE_FAILED)
