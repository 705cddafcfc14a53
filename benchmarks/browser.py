"""A real dashboard on loopback and a real Chromium, for the browser tests and the page timings."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Playwright

VIEWPORT = {"width": 1366, "height": 768}
_HOST = "127.0.0.1"
_COMMAND = (sys.executable, "-m", "fuzzlens")
_START_SECONDS = 180
_OFFLINE = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")
# Headless Chromium would emulate a GPU on the processor, which costs more than drawing without one.
_NO_GPU = ("--disable-gpu", "--disable-software-rasterizer")


def launch_chromium(playwright: Playwright) -> Browser:
    """The Chromium on PATH, or else Playwright's own."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    return playwright.chromium.launch(executable_path=path, args=[*_OFFLINE, *_NO_GPU])


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_HOST, 0))
        return probe.getsockname()[1]


class Dashboard:
    """A dashboard process that serves from the working folder `folder`, with `variables` added to its environment."""

    def __init__(
        self, folder: Path, port: int, command: Sequence[str] = _COMMAND, variables: Mapping[str, str] | None = None
    ) -> None:
        self.url = f"http://{_HOST}:{port}"
        self._folder = folder
        self._port = port
        self._command = [*command, "--port", str(port)]
        self._environment = {**os.environ, "STREAMLIT_SERVER_HEADLESS": "true", **(variables or {})}

    def start(self) -> None:
        """Returns once the dashboard accepts connections."""
        self._process = subprocess.Popen(self._command, cwd=self._folder, env=self._environment)
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_listening():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError("The dashboard did not start.")
            time.sleep(0.1)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((_HOST, self._port)) == 0


@contextmanager
def dashboard(
    folder: Path, port: int, command: Sequence[str] = _COMMAND, variables: Mapping[str, str] | None = None
) -> Iterator[str]:
    """Serves a `Dashboard` for the length of the block, and gives its address."""
    server = Dashboard(folder, port, command, variables)
    server.start()
    try:
        yield server.url
    finally:
        server.kill()
