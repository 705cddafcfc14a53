import sys

import numpy as np
import pytest
from torch import nn

import fuzzlens
from tests import forks

CLASSES = 21_843
MANY_SEEDS = 12_000  # their logits take 1 GB, far more than the 100 MB or so that any run may add


def write_peak_memory(result, seed_counts):
    import resource

    model = nn.Sequential(nn.Flatten(), nn.Linear(16, 8), nn.Linear(8, CLASSES))
    images = np.random.default_rng(0).integers(0, 256, (max(seed_counts), 4, 4), np.uint8)
    peaks = []
    for seeds in seed_counts:
        fuzzlens.fuzz(model, images, seeds=seeds, inputs=64, batch_size=64, strategy="adaptive", device="cpu")
        peaks.append(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    np.savetxt(result, peaks)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems count memory in other units")
def test_memory_does_not_grow_as_seeds_times_classes(tmp_path):
    forks.fork(write_peak_memory, tmp_path / "peaks", (500, MANY_SEEDS)).join()
    with_few, with_many = np.loadtxt(tmp_path / "peaks")
    bytes_of_all_logits = MANY_SEEDS * CLASSES * 4
    assert with_many - with_few < 0.5 * bytes_of_all_logits
