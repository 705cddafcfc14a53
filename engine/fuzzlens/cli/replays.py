"""The `replay` command."""

import sys
from functools import partial
from typing import Annotated

import typer

from fuzzlens.cli import display, options, terminal
from fuzzlens.cli.exit_codes import ExitCode
from fuzzlens.export import junit as junit_files
from fuzzlens.settings.replay import UNUSED_IN_REPLAY, ReplaySettings
from fuzzlens.suites.freezing import open_suite
from fuzzlens.suites.results import CAVEAT, Results

_setting = partial(options.setting, owner=ReplaySettings)
_WEAKNESSES = 15


@partial(options.with_model_and_data_flags, without=UNUSED_IN_REPLAY)
def replay(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="RUN|SUITE", help="A .suite file, or a campaign's id or name.")],
    model: Annotated[str, _setting("model", "M")],
    max_failing: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Exit 3 if more than N cases still fail, or if there is no case."),
    ] = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
    batch_size: Annotated[options.Text, _setting("batch_size", "N")] = None,
    device: options.Device = None,
) -> None:
    """Show old findings to any model, and say which are fixed and which still fail."""
    if junit:
        junit_files.write_placeholder(junit)
    settings = ReplaySettings.build(options.given(context.params, ReplaySettings))
    suite = open_suite(source)
    with terminal.progress_bar() as bar:
        from fuzzlens.suites import replaying

        results = replaying.replay(suite, settings, on_progress=bar)
    terminal.print_notes(results.warnings)
    if as_json:
        terminal.print_json(results.summary())
    else:
        _print_results(results)
    checks = results.checks(max_failing or 0)
    if junit:
        junit_files.write(checks, junit)
    if max_failing is not None and (failure := junit_files.failure_text(checks)):
        print(failure, file=sys.stderr)
        raise typer.Exit(ExitCode.GATE_FAILED)


def _print_results(results: Results) -> None:
    display.print_account(results.facts)
    if results.weaknesses:
        print()
        rows = [
            [
                weakness.title,
                *(f"{count:,}" for count in (len(weakness.outcomes), weakness.fixed, len(weakness.failing))),
            ]
            for weakness in results.weaknesses[:_WEAKNESSES]
        ]
        terminal.print_table(["weakness", "cases", "fixed", "failing"], rows)
        if len(results.weaknesses) > _WEAKNESSES:
            print(f"Those with the most failing cases come first. --json has all {len(results.weaknesses):,}.")
    print(f"\n{results.headline}")
    for sentence in (*results.details, CAVEAT):
        print(sentence)
