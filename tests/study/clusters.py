"""A Dask scheduler and its workers on loopback, each a real process that a test can kill."""

import asyncio
import os
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import dask
from distributed import Client, Scheduler, Worker

from fuzzlens.study import cell
from tests import forks
from tests.helpers import wait_for

LOOPBACK = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
PATIENCE_SECONDS = 90


@contextmanager
def forked(target, *arguments):
    """A process that is killed when the block ends, if it is still running."""
    process = forks.fork(target, *arguments)
    try:
        yield process
    finally:
        process.kill()
        process.join()


@contextmanager
def started_cluster(folder):
    """A cluster with no workers yet."""
    address_file = folder / "scheduler-address"
    with ExitStack() as stack:
        scheduler = stack.enter_context(forked(_run_scheduler, address_file))
        address = wait_for(lambda: address_file.exists() and address_file.read_text())
        yield Cluster(folder, scheduler, address, stack)


class Cluster:
    def __init__(self, folder, scheduler, address, stack):
        self.scheduler = scheduler
        self.address = address
        self._folder = folder
        self._stack = stack

    def add_worker(self, name, resources=None, hang_after=None):
        """A worker that has joined, with its own folder and home and none of the study's files.

        With `hang_after`, it finishes that many cells and then hangs in the middle of the next.
        """
        folder = self._folder / name
        folder.mkdir()
        process = self._stack.enter_context(forked(_run_worker, self.address, folder, resources, hang_after))
        wait_for((folder / "joined").exists)
        return process

    def wait_until_hung(self, name):
        wait_for((self._folder / name / "hung").exists)

    def cell_states(self):
        """What the scheduler says of each cell that it holds, such as `processing` or `no-worker`."""
        with Client(self.address, timeout=PATIENCE_SECONDS, set_as_default=False) as client:
            return client.run_on_scheduler(_cell_states)


def pause_for_lack_of_memory(dask_worker):
    dask_worker.memory_manager.memory_pause_fraction = 1e-9


def _cell_states(dask_scheduler):
    return [task.state for task in dask_scheduler.tasks.values() if task.prefix.name == "run_packed_cell"]


def _run_scheduler(address_file):
    dask.config.set(temporary_directory=str(address_file.parent))

    async def serve():
        async with Scheduler(**LOOPBACK) as scheduler:
            address_file.write_text(scheduler.address)
            await scheduler.finished()

    asyncio.run(serve())


def _run_worker(address, folder, resources, hang_after):
    os.chdir(folder)
    os.environ["FUZZLENS_HOME"] = str(folder)
    if hang_after is not None:
        _hang_after(hang_after)

    async def serve():
        async with Worker(address, nthreads=1, resources=resources, local_directory=folder, **LOOPBACK) as worker:
            Path("joined").touch()
            await worker.finished()

    asyncio.run(serve())


def _hang_after(cells):
    """Make this process's cells hang, once that many are done, where they would build their campaign."""
    build_campaign = cell.Campaign

    def build_or_hang(campaign_inputs):
        if cell.Campaign.call_count > cells:
            Path("hung").touch()
            threading.Event().wait()
        return build_campaign(campaign_inputs)

    cell.Campaign = mock.Mock(side_effect=build_or_hang)
