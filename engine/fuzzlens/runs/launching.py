"""Starting worker processes, and keeping a spare one that has imported PyTorch before anyone presses Start.

A spare worker waits for a line on its standard input, which is a run's id. If the pipe closes instead, as it does when
the dashboard ends, the spare worker ends too.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from fuzzlens.runs.store import Store

LOG_FILE = "worker.log"


@dataclass(frozen=True)
class _Spare:
    """A spare worker, with the environment that it was started in."""

    process: subprocess.Popen[bytes]
    environment: dict[str, str]


_spare: _Spare | None = None
_lock = threading.Lock()  # every tab of the dashboard has its own thread


def launch(store: Store) -> None:
    """Start a worker for a queued run. It outlives this process."""
    with (store.folder / LOG_FILE).open("ab") as log:
        if not _hand_to_spare(store):
            _start_worker([store.id], subprocess.DEVNULL, log)


def keep_spare_worker() -> None:
    """Start a spare worker for the next `launch`, unless there is one, or `FUZZLENS_SPARE_WORKER` is 0."""
    global _spare
    if os.environ.get("FUZZLENS_SPARE_WORKER") == "0":
        return
    with _lock:
        if _spare is None:
            _spare = _Spare(_start_worker([], subprocess.PIPE, subprocess.DEVNULL), dict(os.environ))


def _hand_to_spare(store: Store) -> bool:
    """Whether a spare worker has taken the run. Either way, none is left afterwards."""
    global _spare
    with _lock:
        spare = _spare
        _spare = None
    if spare is None:
        return False
    assert spare.process.stdin is not None
    # Classroom mode and the home folder are in the environment, so a spare worker with an older one is let go.
    is_usable = spare.process.poll() is None and spare.environment == dict(os.environ)
    with suppress(OSError):  # it may have died this very moment
        with spare.process.stdin as pipe:
            if is_usable:
                pipe.write(f"{store.id}\n".encode())
        return is_usable
    return False


def _start_worker(arguments: list[str], stdin: int, output: IO[bytes] | int) -> subprocess.Popen[bytes]:
    # -P keeps a user's own random.py or torch.py in the working folder from being imported.
    command = [sys.executable, "-P", "-m", "fuzzlens.worker", *arguments]
    environment = dict(os.environ)
    if sys.platform != "linux":
        # Threads that spin while they wait would fight the browser for its cores. On Linux, `worker.cores` stops that
        # only while it happens, which is a third faster.
        environment.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    worker = subprocess.Popen(
        command,
        stdin=stdin,
        stdout=output,
        stderr=output,
        env=environment,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # on Windows, away from the console's Ctrl-C
    )
    threading.Thread(target=worker.wait, daemon=True).start()  # or it would linger as a zombie
    return worker
