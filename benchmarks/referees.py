"""How good the referees are.

`python -m benchmarks.referees learnt [SHEET.png]` learns one from 500 CIFAR-10 images, which downloads its backbone.
`python -m benchmarks.referees people FILE.npz` compares the MNIST referee with people. The file holds uint8 `images`,
their `labels`, and `votes`: how many of two people saw that label.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import functional

from benchmarks import scratch_home
from fuzzlens.campaign.search import referees
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.search.referees import AnyReferee
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.pixels import to_bytes, to_device, to_host, to_unit
from fuzzlens.progress import silent

CPU = torch.device("cpu")
SPOILT_IMAGES = 200
_BATCH = 8
_SHOWN = 16


def _impulses(pixels: Tensor) -> Tensor:
    return torch.where(torch.rand_like(pixels) < 0.7, torch.rand_like(pixels).round(), pixels)


def _box_blur(pixels: Tensor) -> Tensor:
    return torch.nn.functional.avg_pool2d(pixels, 15, stride=1, padding=7, count_include_pad=False)


# The referee learns from copies that are ruined by a Gaussian blur of 4.8 pixels or more, with or without Gaussian
# noise on top. None of these is made in that way.
CHANGES: dict[str, Callable[[Tensor], Tensor]] = {
    "Gaussian blur, σ 4 px": lambda pixels: functional.gaussian_blur(pixels, [25, 25], [4.0]),
    "Box blur, 15 px": _box_blur,
    "Gaussian noise, σ 0.5": lambda pixels: pixels + 0.5 * torch.randn_like(pixels),
    "Salt and pepper on 70% of values": _impulses,
    "Mild: Gaussian blur, σ 0.7 px": lambda pixels: functional.gaussian_blur(pixels, [7, 7], [0.7]),
    "Mild: Gaussian noise, σ 0.04": lambda pixels: pixels + 0.04 * torch.randn_like(pixels),
}


def judge(referee: AnyReferee, images: Tensor, labels: np.ndarray, seeds: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Whether the referee gets each image right, and whether it confirms it."""
    batches = zip(images.split(_BATCH), torch.tensor(labels).split(_BATCH), seeds.split(_BATCH), strict=True)
    opinions = [referee.opinion(*batch) for batch in batches]
    predictions, support = (torch.cat(column).numpy() for column in zip(*opinions, strict=True))
    return predictions == labels, referee.calibration.confirms(labels, support)


def learnt(sheet: str | None = None) -> None:
    inputs = CampaignInputs.build(CampaignSettings.build({"model": "vgg11-slim", "device": "cpu"}))
    settings = inputs.settings.model_copy(update={"referee": "learn"})
    for when in ("the first time", "from the cache"):
        start = time.process_time()
        referee, facts = referees.learn(settings, inputs.tested, InMemoryInputs(), silent)
        print(f"Learning {when}: {time.process_time() - start:.0f} CPU seconds", flush=True)
    print(*(fact.text for fact in facts), sep="\n")

    data = inputs.tested.data
    assert data.labels is not None
    assert inputs.referee is not None
    both: dict[str, AnyReferee] = {"learnt": referee, "bundled": inputs.referee}

    def report(title: str, images: Tensor, labels: np.ndarray, seeds: Tensor) -> None:
        for name, each_referee in both.items():
            is_right, is_confirmed = judge(each_referee, images, labels, seeds)
            print(f"{title}, {name}: {is_right.mean():.1%} right, {is_confirmed.mean():.1%} confirmed", flush=True)

    images = to_device(data.images[:], CPU)
    rows = np.random.default_rng(0).permutation(len(data))[:SPOILT_IMAGES]
    seeds = images[rows]
    torch.manual_seed(0)
    changed = {title: to_bytes(change(to_unit(seeds))) for title, change in CHANGES.items()}
    if sheet:
        strips = [np.hstack(list(to_host(batch[:_SHOWN]))) for batch in (seeds, *changed.values())]
        Image.fromarray(np.vstack(strips)).save(sheet)
    for title, batch in changed.items():
        report(title, batch, data.labels[rows], seeds)
    report(f"{len(data):,} unchanged test images", images, data.labels, images)


def people(path: str) -> None:
    referee = CampaignInputs.build(CampaignSettings.build({"model": "lenet5", "device": "cpu"})).referee
    assert referee is not None
    with np.load(path) as file:
        images = to_device(file["images"].reshape(-1, 28, 28, 1), CPU)
        labels = file["labels"].astype(np.int64)
        votes = file["votes"]
    _, is_confirmed = judge(referee, images, labels, images)
    for count, title in ((2, "Both people saw the label"), (1, "One did"), (0, "Neither did")):
        confirmed = is_confirmed[votes == count]
        print(f"{title}: the referee confirms {confirmed.sum()} of {len(confirmed)} ({confirmed.mean():.0%})")


if __name__ == "__main__":
    with scratch_home():
        match sys.argv[1:]:
            case ["learnt", *sheet] if len(sheet) <= 1:
                learnt(*sheet)
            case ["people", path]:
                people(path)
            case _:
                sys.exit(__doc__)
