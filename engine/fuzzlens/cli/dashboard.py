"""`fuzzlens` with no command: the dashboard."""

import os
import subprocess
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from fuzzlens.errors import SettingsError
from fuzzlens.paths import APP_ROOT

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def serve(
    context: typer.Context,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default 8501, or the next free one.")] = None,
    host: Annotated[str, typer.Option(help="A loopback address.")] = LOOPBACK[0],
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """FuzzLens shows where an image classifier breaks. With no command, it opens the dashboard."""
    if show_version:
        print(f"fuzzlens {version('fuzzlens')}")
        raise typer.Exit
    if context.invoked_subcommand:
        return
    if host not in LOOPBACK:
        raise SettingsError(
            f"Cannot listen on {host}: the dashboard runs model code and has no login, so it stays on loopback. "
            "To reach it from another machine, forward the port: ssh -L 8501:127.0.0.1:8501 HOST."
        )
    # -P keeps a user's own random.py or streamlit.py in the working folder from being imported.
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(APP_ROOT / "app.py"), f"--server.address={host}"]
    command += ["--browser.gatherUsageStats=false", *([f"--server.port={port}"] if port else [])]
    if sys.platform == "win32":  # where exec would hand the console back while the server still runs
        raise typer.Exit(subprocess.call(command))
    os.execv(sys.executable, command)
