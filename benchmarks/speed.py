"""What a campaign costs beside the model alone, and a worker's memory: `python -m benchmarks.speed`.

Exits 1 if a campaign costs more than four bare forward passes, or a worker holds more than 1.5 GB.
"""

import resource
import statistics
import subprocess
import sys
import time

import torch

import fuzzlens
from benchmarks import scratch_home
from fuzzlens.data import load_data
from fuzzlens.models import load_network
from fuzzlens.models.devices import default_batch_size, pick_device
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.runs import create_run
from fuzzlens.settings import files

INPUTS = 60_000
ROUNDS = 5
MOST_RATIO, MOST_GIGABYTES = 4, 1.5


@torch.no_grad()
def bare_seconds(device: torch.device) -> float:
    """LeNet-5 alone on `INPUTS` images that are already floats on the device, at the campaign's batch size."""
    data, module = load_data("mnist:train"), load_network("lenet5").module.eval().to(device)
    batches = to_unit(to_device(data.images[:INPUTS], device)).split(default_batch_size(data.shape, device))
    module(batches[0]).cpu()
    start = time.perf_counter()
    for batch in batches:
        logits = module(batch)
    logits.cpu()
    return time.perf_counter() - start


def campaign_seconds(referee: str) -> float:
    """The whole loop: eight mutators, five criteria, judging and storage."""
    run = fuzzlens.fuzz("lenet5", "mnist:test", preset="mnist-deephunter", referee=referee, inputs=INPUTS)
    return run.summary["seconds"]


def worker_gigabytes() -> float:
    """Peak resident memory of a worker that runs the whole `mnist-deephunter` preset."""
    store = create_run(files.load("mnist-deephunter"))
    subprocess.run([sys.executable, "-m", "fuzzlens.worker", store.id], check=True)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> int:
    gigabytes = worker_gigabytes()
    device = pick_device("auto")
    print(f"{device.type}, {torch.get_num_threads()} threads, torch {torch.__version__}; median of {ROUNDS} rounds")
    worst = 0.0
    for referee in ("none", "mnist-referee"):
        rounds = [(bare_seconds(device), campaign_seconds(referee)) for _ in range(ROUNDS)]
        ratios = [campaign / bare for bare, campaign in rounds]
        bare, campaign = (INPUTS / statistics.median(column) for column in zip(*rounds, strict=True))
        worst = max(worst, statistics.median(ratios))
        print(
            f"referee {referee}: {statistics.median(ratios):.2f}× a bare forward pass "
            f"({min(ratios):.2f}–{max(ratios):.2f}); {campaign:,.0f} against {bare:,.0f} images a second"
        )
    print(f"worker: {gigabytes:.2f} GB at its peak")
    return int(worst > MOST_RATIO or gigabytes > MOST_GIGABYTES)


if __name__ == "__main__":
    with scratch_home():
        sys.exit(main())
