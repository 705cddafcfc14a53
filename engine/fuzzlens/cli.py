"""The `fuzzlens` command: each feature's commands, and then those for any stored run."""

import io
import os
import sys
from importlib import import_module
from typing import NoReturn

from fuzzlens import features
from fuzzlens.commands.foreground import ExitCode
from fuzzlens.commands.options import app
from fuzzlens.errors import ExitAttemptError, FuzzLensError
from fuzzlens.text import for_terminal

features.load("cli")
import_module("fuzzlens.commands.stored")
import_module("fuzzlens.commands.dashboard")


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
