"""The `fuzzlens` command: each feature's commands, and then those for any stored run."""

import io
import sys
from importlib import import_module

from fuzzlens import features
from fuzzlens.commands.foreground import ExitCode
from fuzzlens.commands.options import app
from fuzzlens.errors import FuzzLensError

features.load("cli")
import_module("fuzzlens.commands.stored")
import_module("fuzzlens.commands.dashboard")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a narrow encoding has no α or ±
    try:
        app(prog_name="fuzzlens")
    except FuzzLensError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(ExitCode.BAD_INPUT)
