"""What a scorecard and a diff cost beyond their models: `python -m benchmarks.scorecard`."""

import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image
from safetensors.torch import save_model
from torch.utils.data import DataLoader, Dataset

import fuzzlens
from benchmarks import ratio, scratch_home, seconds
from benchmarks.condition_samples import bundled_photos
from benchmarks.conditions import theirs
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.machine import usable_cores
from fuzzlens.models import load_network
from fuzzlens.progress import silent
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.runs.memory import keep_freed_memory
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.settings.conditions import COMMON_CORRUPTIONS
from fuzzlens.sweep.settings import SEVERITIES, SweepSettings

MODEL = "timm:resnet18.a1_in1k"
TIMED_IMAGES = 24
PEER_IMAGES = 4
BARE_BATCH_SIZES = (4, 8, 10, 16, 32)
IMAGES_FOR_MEMORY = (500, 2000, 8000)
TINY_MODEL = """
from torch import nn

def build():
    return nn.Sequential(nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(48, 10))
"""


def write_photos(folder: Path, count: int) -> str:
    folder.mkdir()
    photos = [Image.fromarray(photo) for photo in bundled_photos()]
    for number in range(count):
        photos[number % len(photos)].rotate(number).save(folder / f"{number}.jpg")
    return str(folder)


def speed(home: Path) -> None:
    """The diff's new model is the old one with its weights rounded to 16 bits."""
    data = write_photos(home / "timed", TIMED_IMAGES)
    rounded = str(home / "rounded.safetensors")
    save_model(load_network(MODEL).module.half().float(), rounded)
    over_bare_passes(ScorecardSettings(model=MODEL, data=data, device="cpu"), models=1)
    over_bare_passes(DiffSettings(model=MODEL, new_weights=rounded, data=data, device="cpu"), models=2)


def over_bare_passes(settings: SweepSettings, models: int) -> None:
    """A whole run with its decoding and its commits, over as many passes of the module in its fastest set-up."""
    module = load_network(MODEL).module.eval().to(memory_format=torch.channels_last)
    passes = models * TIMED_IMAGES * (1 + len(settings.conditions) * len(SEVERITIES))

    def run_seconds() -> float:
        job = worker.build(settings, silent)
        return seconds(lambda: worker.work(create_run(settings), job))

    @torch.inference_mode()
    def seconds_for_each_pass(batch_size: int, images: int) -> float:
        batch = torch.rand(batch_size, 3, 224, 224).contiguous(memory_format=torch.channels_last)
        batches = images // batch_size
        module(batch)
        return seconds(lambda: [module(batch) for _ in range(batches)]) / (batches * batch_size)

    keep_freed_memory()  # as a run does, or the sizes that are tried first would pay for page faults
    fastest = min(BARE_BATCH_SIZES, key=lambda size: min(seconds_for_each_pass(size, 64) for _ in range(2)))
    title = f"A {settings.subcommand} of ResNet-18 over {passes} bare passes in batches of {fastest}"
    ratio(title, run_seconds, lambda: passes * seconds_for_each_pass(fastest, passes // 4), rounds=3)


class _CorruptedByThePeer(Dataset[torch.Tensor]):
    def __init__(self, folder: str) -> None:
        self._cases = list(product(sorted(Path(folder).iterdir()), COMMON_CORRUPTIONS, SEVERITIES))

    def __len__(self) -> int:
        return len(self._cases)

    def __getitem__(self, number: int) -> torch.Tensor:
        file, name, severity = self._cases[number]
        (image,) = theirs(name, np.asarray(Image.open(file))[None], [severity])
        return torch.tensor(image).permute(2, 0, 1) / 255


def against_the_peer(home: Path) -> None:
    """`imagecorruptions` in a loader with a worker for each core, and a plain loop, over a scorecard of the same."""
    folder = write_photos(home / "peer", PEER_IMAGES)
    module = load_network(MODEL).module.eval()

    @torch.inference_mode()
    def plain_loop() -> None:
        for batch in DataLoader(_CorruptedByThePeer(folder), batch_size=8, num_workers=usable_cores()):
            module(batch).argmax(1)

    ours = partial(fuzzlens.scorecard, MODEL, folder, conditions=list(COMMON_CORRUPTIONS), device="cpu")
    ratio("imagecorruptions over a scorecard", partial(seconds, plain_loop), partial(seconds, ours), rounds=3)


def memory(home: Path) -> None:
    """The command's peak on folders of 224 px photographs. The model is tiny, so that thousands of them take little."""
    (home / "tiny.py").write_text(TINY_MODEL)
    for count in IMAGES_FOR_MEMORY:
        data = write_photos(home / str(count), count)
        flags = ["--model", f"{home}/tiny.py:build", "--data", data, "--condition", "cutout", "--device", "cpu"]
        command = [sys.executable, "-m", "fuzzlens", "scorecard", *flags]
        print(f"{count:,} images: {peak_bytes(command) / 2**20:.0f} MB at the peak", flush=True)


def peak_bytes(command: list[str]) -> int:
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    sizes = []
    while True:
        sizes.append(process.memory_info().rss)
        try:
            exit_code = process.wait(timeout=0.05)
        except psutil.TimeoutExpired:
            continue
        if exit_code:
            raise subprocess.CalledProcessError(exit_code, command)
        return max(sizes)


if __name__ == "__main__":
    with scratch_home() as folder:
        speed(folder)
        against_the_peer(folder)
        memory(folder)
