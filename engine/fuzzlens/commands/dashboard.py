"""`fuzzlens` with no command: the dashboard."""

import os
import subprocess
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from fuzzlens.machine import is_loopback
from fuzzlens.paths import APP_ROOT


def serve(
    context: typer.Context,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default 8501, or the next free one.")] = None,
    host: Annotated[str, typer.Option(help="Any but a loopback address starts classroom mode.")] = "127.0.0.1",
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """FuzzLens shows where an image classifier breaks. With no command, it opens the dashboard."""
    if show_version:
        print(f"fuzzlens {version('fuzzlens')}")
        raise typer.Exit
    if context.invoked_subcommand:
        return
    if not is_loopback(host):
        print("Classroom mode: bundled material and image uploads only, with capped budgets.", file=sys.stderr)
    command = server_command(host, port)
    if sys.platform == "win32":  # where exec would hand the console back while the server still runs
        raise typer.Exit(subprocess.call(command))
    os.execv(sys.executable, command)


def server_command(host: str, port: int | None) -> list[str]:
    """The command that starts Streamlit on the dashboard."""
    # -P keeps a user's own random.py or streamlit.py in the working folder from being imported.
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(APP_ROOT / "app.py")]
    command += [f"--server.address={host}", "--browser.gatherUsageStats=false"]
    if port:
        command.append(f"--server.port={port}")
    return command
