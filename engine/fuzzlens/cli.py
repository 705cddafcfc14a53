"""The `fuzzlens` command. It imports the features only once a command is named, since that takes most of a second."""

import io
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from typing import Any, NoReturn, TextIO, cast

import typer
from typer.core import TyperGroup

from fuzzlens.commands.dashboard import serve
from fuzzlens.commands.exit_code import ExitCode
from fuzzlens.errors import ExitAttemptError, FuzzLensError, refusing_exit
from fuzzlens.text import PlainStream, for_terminal

# What `--help` lists. A command's own docstring is out of reach until its feature is imported.
OVERVIEW = {
    "Test a model": {
        "assess": "Start here: check, audit, score and survey it, in one report.",
        "check": "Check that it is given its images rightly.",
        "audit": "Find out why it fails.",
        "scorecard": "Measure how often it fails under each condition.",
        "run": "Fuzz it.",
        "coverage": "Measure how much of it a set of images covers.",
    },
    "Change a model": {
        "repair": "Retrain a copy against what broke it.",
        "diff": "Compare a new model with an old one.",
        "replay": "Show old findings to any model.",
    },
    "Stored runs": {
        "runs": "List them, newest first.",
        "pause": "Pause one.",
        "resume": "Carry on with one.",
        "stop": "End one for good.",
        "export": "Save its findings, tables or report.",
        "judge": "Have a referee judge a campaign's findings.",
        "weaknesses": "Measure a campaign's main weaknesses.",
    },
    "Other commands": {
        "study": "Compare strategies and criteria at an equal budget.",
        "generator": "Train, list and measure FuzzGAN's generators.",
        "doctor": "Compare and time this machine's GPU and CPU.",
    },
}
_EXIT = sys.exit


class _Commands(TyperGroup):
    def load(self) -> None:
        """Import the modules that add their commands to `options.app`, and take those commands over."""
        import_module("fuzzlens.features").load("cli")
        import_module("fuzzlens.commands.stored")
        self.commands = typer.main.get_group(import_module("fuzzlens.commands.options").app).commands

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        self.load()
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, summaries in OVERVIEW.items():
            with formatter.section(heading):
                formatter.write_dl(summaries.items())

    def invoke(self, ctx: Any) -> Any:
        plain_out, plain_err = (cast(TextIO, PlainStream(stream)) for stream in (sys.stdout, sys.stderr))
        # A command itself ends by `typer.Exit`, and prints no control character but the end of a line.
        with refusing_exit(), redirect_stdout(plain_out), redirect_stderr(plain_err):
            try:
                return super().invoke(ctx)
            finally:
                sys.exit = _EXIT  # a model's file may have disarmed it, to import a script that parses arguments


app = typer.Typer(cls=_Commands, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.callback(invoke_without_command=True)(serve)


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a narrow encoding has no α or ±
    own_exit = _OwnExit()
    os._exit = own_exit
    own_exit.code = _run_command()
    sys.exit(own_exit.code)


def _run_command() -> int:
    try:
        app(prog_name="fuzzlens")
    except SystemExit as stop:  # the command's own, since no other gets out of it
        return int(stop.code or 0)
    except FuzzLensError as error:
        print(for_terminal(f"Error: {error}"), file=sys.stderr)
        return ExitCode.RUN_FAILED if isinstance(error, ExitAttemptError) else ExitCode.BAD_INPUT
    return ExitCode.OK


class _OwnExit:
    """Takes the place of `os._exit`, with which a user's code could end a gate at once, and as a pass.

    Attributes:
        code: the command's exit code, once it has one.
    """

    def __init__(self) -> None:
        self.code: int | None = None
        self._exit = os._exit
        self._process = os.getpid()

    def __call__(self, status: int) -> NoReturn:
        if os.getpid() != self._process:  # a forked child ends in this way by right
            self._exit(status)
        if self.code is None and status % 256 == 0:
            print("Error: your code called os._exit(0), so there is no result.", file=sys.stderr, flush=True)
            self._exit(ExitCode.RUN_FAILED)
        self._exit(status if self.code is None else self.code)
