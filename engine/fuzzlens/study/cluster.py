"""Running a study's cells on a Dask cluster, whose workers need FuzzLens but none of the user's files."""

import logging
import sys
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from fuzzlens import library
from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest
from fuzzlens.data import ImageSet
from fuzzlens.data.stream import Stream
from fuzzlens.errors import ModelError, SettingsError, describe
from fuzzlens.models import Network, load_network
from fuzzlens.records import CellResult
from fuzzlens.settings import CampaignSettings, bundled
from fuzzlens.study.cell import run_cell

if TYPE_CHECKING:
    from distributed import Client

GPU = "GPU"  # the Dask resource that a worker with one declares
CONNECT_SECONDS = 5


def connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise SettingsError("A scheduler needs Dask. Install it with: pip install 'fuzzlens[cluster]'") from None
    # A lost scheduler fails the study with one message. Dask's client would add its own tracebacks.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"Cannot reach a Dask scheduler at {address} ({describe(error)}). "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None


class ClusterPool:
    """Dask gives a lost worker's cells to another. Under `auto`, cells go to GPUs if any worker declares one."""

    def __init__(self, address: str, device: str) -> None:
        self._client = connect(address)
        self._on_gpu = device == "cuda" or (device == "auto" and self._count_workers(GPU) > 0)
        self._device = "cuda" if self._on_gpu else "cpu" if device == "auto" else device
        self._executor = self._client.get_executor(pure=False, resources={GPU: 1} if self._on_gpu else None)
        self._parcels: dict[tuple[str, ...], Any] = {}

    def _count_workers(self, resource: str | None) -> int:
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        return sum(resource is None or worker["resources"].get(resource, 0) >= 1 for worker in workers)

    def submit(self, number: int, settings: CampaignSettings, expected: Mapping[str, str]) -> Future[CellResult]:
        if (key := (settings.model, *settings.peer_sources)) not in self._parcels:
            with warnings.catch_warnings():
                # As a task and not scattered: the scheduler keeps it, so it outlives any worker.
                warnings.filterwarnings("ignore", "Sending large graph")
                self._parcels[key] = self._client.submit(bytes, pack(settings), pure=False)
        packed = dict.fromkeys(("weights", "referee_weights", "classes"))
        mapping = settings.mapping if settings.data in bundled.DATA else ()
        sent = settings.model_copy(update={**packed, "mapping": mapping, "device": self._device})
        return self._executor.submit(run_cell, number, sent, expected, self._parcels[key])

    def waiting_reason(self) -> str:
        if self._client.status != "running" or self._count_workers(GPU if self._on_gpu else None):
            return ""
        return f"Waiting for a Dask worker{f' with --resources {GPU}=1' if self._on_gpu else ''}"

    def close(self) -> None:
        self._client.close()


def pack(settings: CampaignSettings) -> bytes:
    """A pickled `InMemoryInputs` with whatever is not bundled, and with the code of the user's models."""
    import cloudpickle

    def network(source: str | None, weights: str | None = None) -> Network | None:
        own = source and (weights or source not in bundled.MODELS)
        return load_network(source, {"weights": weights}) if source and own else None

    tested = ModelUnderTest.open(settings.model_copy(update={"device": "cpu"}), InMemoryInputs(), settings.tracked)
    data, profile_data = (_portable(each) for each in (tested.data, tested.profile_data))
    referee, peers = network(settings.referee_source, settings.referee_weights), map(network, settings.peer_sources)
    supplied = InMemoryInputs(tested.model.network, data, profile_data, referee, tuple(peers))
    with _by_value([settings.model, settings.referee_source or "", *settings.peer_sources]):
        try:
            return cloudpickle.dumps(supplied)
        except Exception as error:
            raise ModelError(
                f"Cannot send {settings.model} to the cluster ({describe(error)}). Run the study without a scheduler."
            ) from error


def _portable(data: ImageSet | None) -> ImageSet | None:
    if data is None or data.name in bundled.DATA:
        return None
    return replace(data, images=data.images.in_memory()) if isinstance(data.images, Stream) else data


@contextmanager
def _by_value(sources: list[str]) -> Iterator[None]:
    """Pickle the code, not just the names, of these model files and of what they imported from beside them."""
    import cloudpickle

    builders = [entry.settings["model"] if (entry := library.find("model", each)) else each for each in sources]
    files = {Path(builder.rpartition(":")[0]).absolute() for builder in builders if ".py:" in builder}
    modules = [module for name, module in list(sys.modules.items()) if _is_beside(name, module, files)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_beside(name: str, module: Any, files: set[Path]) -> bool:
    origin = vars(module).get("__file__") if isinstance(module, ModuleType) and module.__name__ == name else None
    if not isinstance(origin, str) or name.startswith("fuzzlens"):
        return False
    path, top = Path(origin), name.partition(".")[0]
    return any(path in (file, file.parent / f"{top}.py") or path.is_relative_to(file.parent / top) for file in files)
