"""The process that `runs.launching` starts: `python -m fuzzlens.worker RUN`, or a spare one that waits for a run."""

import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import fuzzlens.features  # noqa: F401
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.errors import FuzzLensError
from fuzzlens.runs.api import writing_outputs
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.launching import LOG_FILE
from fuzzlens.runs.store import Store
from fuzzlens.runs.worker import build, work

_FIRST_PRESET = "mnist-survey"  # the card that a newcomer is told to start


class _CalledAway(Exception):
    """A run has come, or the dashboard has ended."""


def wait_for_run() -> Store | None:
    """Get ready, and return the run that is handed over. None if the dashboard ends first."""
    with ThreadPoolExecutor(1) as reader:
        line = reader.submit(sys.stdin.readline)
        with suppress(_CalledAway, FuzzLensError, OSError):  # a run meets such a fault itself, and reports it
            _warm_up(line)
    run_id = line.result().strip()
    if not run_id:
        return None
    store = open_store(run_id)
    with (store.folder / LOG_FILE).open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    return store


def _warm_up(line: Future[str]) -> None:
    """Take one step of a campaign that is never stored. That imports the engine, and fills the caches on disk."""

    def on_progress(activity: str, share: float) -> None:
        if line.done():
            raise _CalledAway

    settings = load_campaign(_FIRST_PRESET).model_copy(update={"device": "cpu"})  # so as to hold no memory on a GPU
    on_progress("Starting", 0)
    job = build(settings, on_progress)
    on_progress("Stepping", 1)
    job.step()
    job.close()


if __name__ == "__main__":
    store = open_store(sys.argv[1]) if len(sys.argv) > 1 else wait_for_run()
    if store:
        with writing_outputs(store):
            work(store, own_process=True)
