"""Freed memory that the C library cannot use again."""

import platform
import subprocess
import sys

import pytest

STRAND_BLOCKS = """
import contextlib, sys, time
import numpy as np, psutil
from fuzzlens.runs import memory

def megabytes():
    return psutil.Process().memory_info().rss // 2**20

memory._LOOK_SECONDS = 0.01
memory.keep_freed_memory()
# A block takes no memory until it is written. Every other one stays, so that the holes cannot join.
blocks = [np.empty(20 * 2**20, np.uint8) for _ in range(80)]
before = megabytes()
with memory.returning_unused_memory() if sys.argv[1] == "returning" else contextlib.nullcontext():
    for number in range(0, len(blocks), 2):
        blocks[number].fill(1)
        blocks[number] = None
        time.sleep(0.02)
print(megabytes() - before)
"""


def megabytes_stranded(how):
    return int(subprocess.check_output([sys.executable, "-c", STRAND_BLOCKS, how]))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it acts on Linux's C library only")
def test_freed_feature_maps_do_not_pile_up():
    assert megabytes_stranded("keeping") > 700
    assert megabytes_stranded("returning") < 350
