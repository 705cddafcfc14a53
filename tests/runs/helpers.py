"""Small runs, and real workers that wait at a chosen step so that a test never has to outrun them."""

import json
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager

import torch
from typer.testing import CliRunner

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.cli import app
from fuzzlens.paths import ASSETS
from fuzzlens.records import RunState
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.runs import database, driver, worker
from fuzzlens.runs.catalogue import create_run, open_store
from fuzzlens.runs.kinds import KINDS
from tests import forks
from tests.helpers import FIXTURES

ENDLESS = 10**9  # inputs


def queued_campaign(values, inputs, **changes):
    return create_run(CampaignSettings.build({**values, "budget": {"inputs": inputs}, **changes}))


def finished(settings):
    store = create_run(settings)
    worker.work(store)
    return store


def invoke(*arguments):
    """Run a command in this process. Bad input raises its `FuzzLensError`."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


# The stored runs were made with AVX-512. Other processors round the last bit otherwise, and a search can amplify that.
ROUNDS_AS_THE_FIXTURES = torch.backends.cpu.get_cpu_capability() == "AVX512"


def unpack_released_runs(home, name="format-1"):
    """Fill `home` with what a released version stored, and return what that version said about it."""
    shutil.unpack_archive(FIXTURES / f"{name}.tar.xz", home, filter="fully_trusted")  # a home links to its profiles
    return json.loads((home / "expected.json").read_text())


def connect(store):
    """A connection to a run's file that goes through none of our code."""
    return closing(sqlite3.connect(store.folder / database.FILE, isolation_level=None))


class HeldJob:
    """A job that commits after every step and goes no further than `last_step`. It still obeys pause and stop."""

    commit_seconds = 0

    def __init__(self, job, last_step):
        self._job = job
        self._last_step = last_step
        self.commit = job.commit
        self.close = job.close
        self.basis = job.basis

    def step(self):
        if self._job.steps_done < self._last_step:
            return self._job.step()
        time.sleep(0.05)  # an empty step, which must not take a whole core
        return None


def _hold_at(last_step, target, arguments):
    def drive(store, job, watch):
        driver.drive(store, HeldJob(job, last_step), watch)

    worker.drive = drive
    target(*arguments)


@contextmanager
def forked(target, *arguments):
    """A process that does not outlive the block."""
    process = forks.fork(target, *arguments)
    try:
        yield process
    finally:
        kill(process)


def held_worker(store, last_step):
    """A worker process that waits at `last_step`."""
    return forked(_hold_at, last_step, forks.work, (store.id,))


def held_command(arguments, last_step, folder):
    """A `fuzzlens` process whose run waits at `last_step`. It prints to the files `out` and `err` in a new `folder`."""
    folder.mkdir()
    return forked(_hold_at, last_step, forks.command, (arguments, folder, [folder / "out", folder / "err"]))


def kill(process):
    process.kill()
    process.join()


def exit_code(process):
    """The process's exit code once it has ended by itself, or None if it never does."""
    process.join(timeout=200)
    return process.exitcode


def finished_repair_of(campaign):
    """A repair as it is stored when it has ended, with no training done: its weights are those of lenet1."""
    campaign.mark(RunState.FINISHED)
    store = create_run(RepairSettings(runs=(campaign.id,)))
    shutil.copy(ASSETS / "models" / "lenet1.safetensors", store.product)
    store.mark(RunState.FINISHED)
    return store


def migrated_settings(kind, stored):
    """The settings of a run of format 3 that stored these, once it has been opened."""
    store = create_run(KINDS[kind].store_class.settings_class())
    with connect(store) as db:
        db.execute("UPDATE meta SET json = ? WHERE key = 'settings'", (json.dumps(stored),))
        db.execute("PRAGMA user_version = 3")
    return open_store(store.id).settings
