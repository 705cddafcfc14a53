"""The common corruptions, against `imagecorruptions-imaug`, which must be installed.

python -m benchmarks.conditions speed
python -m benchmarks.conditions agreement FOLDER [CONDITION]...   # FOLDER has photographs in ImageNet's class folders
python -m benchmarks.conditions reference                         # rewrites the statistics that the tests keep
"""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

import numpy as np
import torch
from scipy.stats import binomtest

from benchmarks import scratch_home
from benchmarks.condition_samples import DETERMINISTIC, REFERENCE, SEVERITIES, bundled_photos, probes, statistics
from fuzzlens.campaign.search.inputs import open_tested
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import apply_condition
from fuzzlens.mutators.noise import KEYS
from fuzzlens.paths import ASSETS
from fuzzlens.settings.conditions import COMMON_CORRUPTIONS, CONDITIONS, GRADED_WARPS

CPU = torch.device("cpu")
PEER_NAMES = {"glare": "brightness", "low_contrast": "contrast"}
SPEED_BATCH = 20
SPEED_ROUNDS = 3
REFERENCE_DRAWS = 25  # of each random condition on each photograph


def theirs(name: str, images: np.ndarray, severities: Sequence[int]) -> np.ndarray:
    corrupt = import_module("imagecorruptions").corrupt
    pairs = zip(images, severities, strict=True)
    return np.stack([corrupt(image, severity, PEER_NAMES.get(name, name)) for image, severity in pairs])


def resnet18(folder: str) -> ModelUnderTest:
    settings = CampaignSettings.build({"model": "timm:resnet18.a1_in1k", "data": folder, "device": "cpu"})
    return open_tested(settings, InMemoryInputs(), ())


def processor_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def speed() -> None:
    """Processor time on one thread, for batches that mix all five severities. The first round only warms up."""
    torch.set_num_threads(1)
    import_module("cv2").setNumThreads(1)
    model = resnet18(str(ASSETS / "photos")).model
    photos = np.resize(bundled_photos(), (SPEED_BATCH, 224, 224, 3))
    batch = to_device(photos, CPU)
    severities = np.resize(SEVERITIES, SPEED_BATCH).tolist()
    rng = np.random.default_rng(0)

    def one_round() -> Counter[str]:
        """Milliseconds for each image."""
        works: dict[str, Callable[[], object]] = {"model": lambda: [model.answer(part) for part in batch.split(8)]}
        for name in (*CONDITIONS, *GRADED_WARPS):
            keys = rng.integers(KEYS, size=SPEED_BATCH)
            works[name] = partial(apply_condition, name, batch, severities, keys, "reflect")
            if name in COMMON_CORRUPTIONS:
                works[f"peer {name}"] = partial(theirs, name, photos, severities)
        return Counter({key: 1000 * processor_seconds(work) / SPEED_BATCH for key, work in works.items()})

    one_round()
    rounds = [one_round() for _ in range(SPEED_ROUNDS)]
    took = {key: np.median([times[key] for times in rounds]) for key in rounds[0]}
    for name in (*CONDITIONS, *GRADED_WARPS):
        peer = f"{took[f'peer {name}']:.1f} ms" if name in COMMON_CORRUPTIONS else "none"
        print(f"{name:18} {took[name]:5.2f} ms, the peer {peer}")
    ours = sum(took[name] for name in COMMON_CORRUPTIONS)
    peers = sum(took[f"peer {name}"] for name in COMMON_CORRUPTIONS)
    print(f"The 15 together: {ours:.1f} ms against {peers:.0f} ms, {peers / ours:.1f}× faster")
    mean = np.mean([took[name] for name in (*CONDITIONS, *GRADED_WARPS)])
    print(f"The mean of all 22: {mean:.2f} ms, {mean / took['model']:.1%} of ResNet-18's {took['model']:.0f} ms")


def agreement(folder: str, *names: str) -> None:
    """The mean difference in grey levels where nothing is random, and otherwise ResNet-18's accuracy under both."""
    tested = resnet18(folder)
    photos = tested.data.images[np.arange(len(tested.data))]
    rng = np.random.default_rng(0)
    np.random.seed(0)  # for most of the peer's draws

    def right_answers(images: np.ndarray) -> int:
        predictions = [tested.model.predict(part) for part in to_device(images, CPU).split(tested.batch_size)]
        return int((torch.cat(predictions).numpy() == tested.data.labels).sum())

    for name in names or COMMON_CORRUPTIONS:
        cells = []
        for severity in SEVERITIES:
            keys = rng.integers(KEYS, size=len(photos))
            ours = to_host(apply_condition(name, to_device(photos, CPU), severity, keys))
            peers = theirs(name, photos, [severity] * len(photos))
            if name in DETERMINISTIC:
                cells.append(f"{np.abs(ours.astype(np.int16) - peers).mean():.2f}")
                continue
            accuracy = binomtest(right_answers(ours), len(photos))
            low, high = accuracy.proportion_ci(method="wilson")
            peer_accuracy = right_answers(peers) / len(photos)
            outside = "" if low <= peer_accuracy <= high else " (outside the 95% interval)"
            cells.append(f"{100 * accuracy.statistic:.0f} / {100 * peer_accuracy:.0f}{outside}")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def reference() -> None:
    np.random.seed(0)
    lines = []
    for name in COMMON_CORRUPTIONS:
        draws = 1 if name in DETERMINISTIC else REFERENCE_DRAWS
        photos = bundled_photos().repeat(draws, axis=0)
        for severity in SEVERITIES:
            changed = theirs(name, photos, [severity] * len(photos))
            entry: dict[str, object] = {key: round(value, 2) for key, value in statistics(changed, photos).items()}
            if name in DETERMINISTIC:
                entry["probes"] = probes(changed)
            lines.append(f'"{name}:{severity}": {json.dumps(entry)}')
    REFERENCE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"speed": speed, "agreement": agreement, "reference": reference}
    with scratch_home():
        commands[sys.argv[1]](*sys.argv[2:])
