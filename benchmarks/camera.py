"""A repair's step on 12-megapixel files, over the same on small ones: `python -m benchmarks.camera`."""

import statistics
import time
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import fuzzlens
from benchmarks import ratio, scratch_home
from benchmarks.condition_samples import bundled_photos
from fuzzlens.repair.retraining import Retraining

MODEL = "timm:resnet18.a1_in1k"
FILES = 24
STEPS = 6


def write_photos(folder: Path, size: tuple[int, int]) -> str:
    """They have a sensor's grain, without which a file would be far smaller than a camera's."""
    grain = np.random.default_rng(0).integers(-8, 9, (size[1], size[0], 3), np.int16)
    photos = bundled_photos()
    for number in range(FILES):
        label = number % len(photos)
        photo = Image.fromarray(photos[label]).rotate(13 * number).resize(size, Image.Resampling.BICUBIC)
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        grainy = (np.asarray(photo) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(grainy).save(folder / str(label) / f"{number}.jpg", quality=92)
    return str(folder)


def seconds_of_a_step(folder: str) -> float:
    """The median of a whole repair's, which reads its images for the first time as it starts."""
    times = []
    step = Retraining.step

    def timed_step(retraining: Retraining, number: int) -> float:
        start = time.perf_counter()
        accuracy = step(retraining, number)
        times.append(time.perf_counter() - start)
        return accuracy

    card = fuzzlens.scorecard(MODEL, folder, conditions="fog", images=1)
    with mock.patch.object(Retraining, "step", timed_step):
        fuzzlens.repair(card, folder, conditions="fog", steps=STEPS, images=1)
    return statistics.median(times)


if __name__ == "__main__":
    with scratch_home() as home:
        large = write_photos(home / "large", (4000, 3000))
        small = write_photos(home / "small", (341, 256))
        ratio("A step on 12 megapixels", lambda: seconds_of_a_step(large), lambda: seconds_of_a_step(small), rounds=3)
