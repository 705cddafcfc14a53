"""Keeping the memory that one step has freed for the next."""

import numpy as np

_BLOCK_BYTES = 31 * 2**20  # just under the 32 MiB up to which the C library adapts


def keep_freed_memory() -> None:
    """Free one large block, after which the C library of Linux keeps blocks of that size (see `mallopt(3)`).

    Otherwise it hands each feature map back to the system, and the next step pays a page fault for every 4 kB of it.
    """
    np.empty(_BLOCK_BYTES, np.uint8)
