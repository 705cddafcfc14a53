"""What becomes of freed memory under the C library of Linux: it is kept for the next step, but must not pile up."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import psutil

from fuzzlens.runs.watchers import watched_by

_BLOCK_BYTES = 31 * 2**20  # just under the 32 MiB up to which the C library adapts
_TOLERATED_GROWTH = 128 * 2**20
_LOOK_SECONDS = 1.0


def keep_freed_memory() -> None:
    """Free one large block, after which the C library keeps blocks of that size (see `mallopt(3)`).

    Otherwise it hands each feature map back to the system, and the next step pays a page fault for every 4 kB of it.
    """
    np.empty(_BLOCK_BYTES, np.uint8)


@contextmanager
def returning_unused_memory() -> Iterator[None]:
    """Inside the block, freed memory goes back to the system whenever the process has grown much.

    An aligned block never fits the hole that one of the same size has left. So whatever is kept from a batch, however
    small, can strand the feature map beside it. For ResNet-50 that is 25 MB for every eight images.
    """
    with watched_by(_watch) if platform.libc_ver()[0] == "glibc" else nullcontext():
        yield


def _watch(is_over: threading.Event) -> None:
    process = psutil.Process()
    settled_size = process.memory_info().rss
    while not is_over.wait(_LOOK_SECONDS):
        if process.memory_info().rss > settled_size + _TOLERATED_GROWTH:
            ctypes.CDLL(None).malloc_trim(0)
            is_over.wait(_LOOK_SECONDS)  # for the memory that every step needs to come back
            settled_size = process.memory_info().rss
