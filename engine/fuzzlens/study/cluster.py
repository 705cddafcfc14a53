"""Running a study's cells on a Dask cluster, whose workers need FuzzLens but none of the user's files."""

import logging
import warnings
from collections.abc import Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import RunError, SettingsError, describe
from fuzzlens.messages import Fix, Message
from fuzzlens.study.cell import run_packed_cell
from fuzzlens.study.payload import pack, pack_settings, settings_for_worker
from fuzzlens.study.store import CellResult

if TYPE_CHECKING:
    from distributed import Client

GPU = "GPU"  # the Dask resource that a worker with one declares
CONNECT_SECONDS = 5
SCHEDULER_LOST = Message(
    "The cluster has gone. Finished cells are kept.", Fix("resume on another", "scheduler", "ADDRESS")
)


def connect(address: str) -> "Client":
    """A client of the scheduler at this address."""
    try:
        from distributed import Client
    except ImportError:
        raise SettingsError('A scheduler needs Dask. Install it with: pip install ".[cluster]"') from None
    # A lost scheduler fails the study with one message. Dask's client would add its own tracebacks.
    for logger in ("distributed", "distributed.client"):  # Dask sets a level on each
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"Cannot reach a Dask scheduler at {address} ({describe(error)}). "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None


class ClusterPool:
    """The workers of a Dask scheduler, which gives a lost worker's cells to another.

    With the device `auto`, cells go to GPUs if any worker declares one.
    """

    def __init__(self, address: str, device: str) -> None:
        self._client = connect(address)
        if device == "auto":
            device = "cuda" if self._workers(with_gpu=True) else "cpu"
        self._device = device
        self._needs_gpu = device == "cuda"
        resources = {GPU: 1} if self._needs_gpu else None
        self._executor = self._client.get_executor(pure=False, resources=resources)
        self._payloads: dict[tuple[str, ...], Any] = {}  # Dask's futures, by model and peers

    @property
    def _is_connected(self) -> bool:
        return self._client.status == "running"

    def _workers(self, *, with_gpu: bool) -> list[dict[str, Any]]:
        # The answer has no list of workers if the scheduler is lost before it comes.
        workers = self._client.scheduler_info(n_workers=-1).get("workers", {}).values()
        return [worker for worker in workers if not with_gpu or worker["resources"].get(GPU, 0) >= 1]

    def submit(self, number: int, settings: CampaignSettings, expected: Mapping[str, str]) -> Future[CellResult]:
        worker_settings = pack_settings(settings_for_worker(settings, self._device))
        try:
            payload = self._payload(settings)
            group = f"{self._client.id} {settings.model}"  # a worker outlives the study
            return self._executor.submit(run_packed_cell, number, worker_settings, expected, payload, group)
        except Exception as error:
            if self._is_connected:
                raise
            raise RunError(SCHEDULER_LOST) from error

    def _payload(self, settings: CampaignSettings) -> Any:
        """Dask's future of a cell's models and data. They are sent once for all the cells that share them."""
        key = (settings.model, *settings.peer_sources)
        if key not in self._payloads:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                # As a task and not scattered: the scheduler keeps it, so it outlives any worker.
                self._payloads[key] = self._client.submit(bytes, pack(settings), pure=False)
        return self._payloads[key]

    def waiting_reason(self) -> str:
        workers = self._workers(with_gpu=self._needs_gpu)
        if any(worker["status"] != "paused" for worker in workers):
            return ""
        if workers:
            return "Every Dask worker has paused for lack of memory. Start one with --memory-limit 2GB or more"
        if not self._is_connected:
            return ""  # no worker would help, and the cells' futures are about to say so
        if self._needs_gpu:
            return f"Waiting for a Dask worker with --resources {GPU}=1"
        return "Waiting for a Dask worker"

    def close(self) -> None:
        self._client.close()
