"""How often the health check names a fault that is not there, and how often it finds one that was planted.

python -m benchmarks.health [FOLDER]

FOLDER has photographs of one size in `train/CLASS` and `val/CLASS`. With it, a ResNet-18 is fine-tuned and tried too.
"""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fuzzlens
from benchmarks import scratch_home
from fuzzlens.data import ImageSet, load_data
from fuzzlens.health.results import Health
from fuzzlens.models import load_network
from fuzzlens.models.devices import quick_precision
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.settings.model_options import NORMALISATIONS, Normalisation

CHECKS = 200
PLANTINGS = 40  # of each kind
# One check in so many is of a photograph model, which is slow.
PHOTOS_AMONG_CHECKS = 10
PHOTOS_AMONG_PLANTINGS = 20
FAULTS = ("channels", "normalise", "size", "order")
_ACCURACIES = (0.6, 0.95)
_SAMPLE_SIZES = (200, 1000)
_LEAST_HARM = 0.05  # a planted mistake that costs less accuracy than this is no fault
_CPU = torch.device("cpu")


def _statistics(normalisation: Normalisation | None, channels: int) -> Tensor:
    rows = [np.resize(values, 3) for values in normalisation or NORMALISATIONS["none"]]
    statistics = torch.tensor(np.array(rows)).float().view(2, 3, 1, 1)
    return statistics if channels == 3 else statistics.mean(1, keepdim=True)


@dataclass(frozen=True)
class Subject:
    """A `net` that takes pixels with its `normalisation`, and images that it never saw."""

    name: str
    net: nn.Module
    normalisation: Normalisation | None
    data: ImageSet
    is_of_one_size: bool = False


class Expecting(nn.Module):
    """A subject as if it had been trained with another normalisation, or on BGR."""

    def __init__(self, subject: Subject, normalise: str, takes_bgr: bool) -> None:
        super().__init__()
        self.net = subject.net
        self._size = subject.data.shape[:2] if subject.is_of_one_size else None
        self._takes_bgr = takes_bgr
        self._given = _statistics(NORMALISATIONS[normalise], subject.data.shape[2])
        self._own = _statistics(subject.normalisation, subject.data.shape[2])

    def forward(self, x: Tensor) -> Tensor:
        pixels = x * self._given[1] + self._given[0]
        if self._size:
            pixels = F.interpolate(pixels, self._size, mode="bilinear", antialias=True)
        return self.net(((pixels.flip(1) if self._takes_bgr else pixels) - self._own[0]) / self._own[1])


def _training(net: nn.Module, data: ImageSet, normalise: str, steps: int, rate: float) -> Iterator[int]:
    """Train, and yield the number of each step that is done."""
    mean, std = _statistics(NORMALISATIONS[normalise], data.shape[2])
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    assert data.labels is not None
    for step in range(1, steps + 1):
        rows = torch.randint(len(data), (32,)).numpy()
        logits = net.train()((to_unit(to_device(data.images[rows], _CPU)) - mean) / std)
        optimiser.zero_grad()
        F.cross_entropy(logits, torch.as_tensor(data.labels[rows])).backward()
        optimiser.step()
        schedule.step()
        yield step


def digit_subject(steps: int) -> Subject:
    """A small network that takes any size. The fewer its steps of training, the worse it is."""
    torch.manual_seed(steps)
    layers: list[nn.Module] = []
    for inputs, outputs in ((1, 12), (12, 24), (24, 48)):
        layers += [nn.Conv2d(inputs, outputs, 3 if inputs > 1 else 5, 2), nn.BatchNorm2d(outputs), nn.ReLU()]
    net = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(48, 10))
    list(_training(net, load_data("mnist:train"), "mnist", steps, rate=0.01))
    return Subject(f"digits after {steps} steps", net.eval(), NORMALISATIONS["mnist"], load_data("mnist:test"))


def cifar_subject(name: str, damage: float = 0) -> Subject:
    """A bundled model, whose weights get noise of `damage` times their own spread."""
    torch.manual_seed(0)
    network = load_network(name)
    for weight in network.module.parameters():
        if weight.ndim > 1:
            weight.data += damage * weight.std() * torch.randn_like(weight)
    data = load_data("cifar10:test")
    return Subject(f"{name}, {damage:.0%} noise", network.module.eval(), network.normalisation, data, True)


def photo_subject(folder: str, steps: int) -> Subject:
    import timm

    torch.manual_seed(steps)
    training = load_data(f"{folder}/train")
    net = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(training.names))
    with torch.autocast("cpu", torch.bfloat16, enabled=quick_precision(_CPU) == "bfloat16", cache_enabled=False):
        list(_training(net, training, "imagenet", steps, rate=1.5e-3))
    return Subject(f"ResNet-18 after {steps} steps", net.eval(), NORMALISATIONS["imagenet"], load_data(f"{folder}/val"))


@dataclass(frozen=True)
class Case:
    """A model with a sample of its images, and the `options` and `labels` that a user gives it."""

    model: nn.Module
    images: np.ndarray
    labels: np.ndarray
    options: dict[str, str]

    def check(self, **corrections: object) -> Health:
        options = {"device": "cpu", "referee": "none", **self.options, **corrections}
        return fuzzlens.check(self.model, self.images, self.labels, **options)  # type: ignore[arg-type]

    def accuracy(self, **corrections: object) -> float:
        options = {"device": "cpu", "conditions": "glare", "images": 1, **self.options, **corrections}
        return fuzzlens.scorecard(self.model, self.images, self.labels, **options).clean  # type: ignore[arg-type]


def make_case(subject: Subject, seed: int, faults: Sequence[str] = (), images: int | None = None) -> Case:
    """The same seed gives the same model and sample, with the faults or without."""
    rng = np.random.default_rng(seed)
    data = subject.data
    assert data.labels is not None
    rows = rng.permutation(len(data))[: images or rng.integers(*_SAMPLE_SIZES)]
    right, wrong = rng.permutation(["none", "half", "0-255", "imagenet" if data.shape[2] == 3 else "mnist"])[:2]
    options = {"normalise": str(wrong if "normalise" in faults else right)}
    factor = rng.choice([0.5] if subject.is_of_one_size else [0.6, 2])
    if "size" in faults:
        options["size"] = str(round(factor * data.shape[0]))
    order = np.arange(data.labels.max() + 1)
    if "order" in faults:
        mixed = rng.permutation(order)[: rng.choice([2, 3, len(order)])]
        order[mixed] = np.roll(mixed, 1)
    model = Expecting(subject, str(right), takes_bgr="channels" in faults)
    return Case(model, data.images[rows], order[data.labels[rows]], options)


def faults_named(health: Health) -> set[str]:
    named = set(health.fix) | ({"order"} if health.likely_mapping else set())
    return named | ({"negative"} if "negative" in health.checks[0].detail else set())


def is_found(subject: Subject, seed: int, faults: Sequence[str], images: int | None = None) -> bool | None:
    """Whether just these faults are named, with advice that restores the accuracy. None if one of them is harmless."""
    sound = make_case(subject, seed, images=images).accuracy()
    if any(make_case(subject, seed, [fault], images).accuracy() > sound - _LEAST_HARM for fault in faults):
        return None
    case = make_case(subject, seed, faults, images)
    health = case.check()
    return faults_named(health) == set(faults) and case.accuracy(**health.corrections) > sound - _LEAST_HARM / 2


def _subject_for(seed: int, small: Sequence[Subject], photos: Sequence[Subject], every: int) -> Subject:
    return photos[seed // every % len(photos)] if photos and seed % every == 0 else small[seed % len(small)]


def false_alarms(small: Sequence[Subject], photos: Sequence[Subject]) -> None:
    accuracies: list[float] = []
    counts = Counter[str]()
    for seed in range(10 * CHECKS):
        subject = _subject_for(seed, small, photos, PHOTOS_AMONG_CHECKS)
        health = make_case(subject, seed).check()
        if not _ACCURACIES[0] <= (health.accuracy or 0) <= _ACCURACIES[1]:
            continue
        accuracies.append(health.accuracy or 0)
        counts["of a photograph model"] += any(subject is photo for photo in photos)
        counts["name a fault"] += bool(faults_named(health))
        if health.checks[0].status != "good":
            counts["warn at all"] += 1
            print(f"  {subject.name}, seed {seed}: {health.checks[0].sentence}", flush=True)
        if len(accuracies) == CHECKS:
            break
    print(
        f"{len(accuracies)} rightly fed, from {min(accuracies):.0%} to {max(accuracies):.0%} accurate: {dict(counts)}",
        flush=True,
    )


def planted(kind: str, small: Sequence[Subject], photos: Sequence[Subject]) -> None:
    outcomes = []
    for seed in range(10 * PLANTINGS):
        subject = _subject_for(seed, small, photos, PHOTOS_AMONG_PLANTINGS)
        possible = [fault for fault in FAULTS if fault != "channels" or subject.data.shape[2] == 3]
        faults = [kind] if kind in FAULTS else np.random.default_rng(seed).permutation(possible)[:2].tolist()
        found = is_found(subject, seed, faults) if set(faults) <= set(possible) else None
        if found is None:
            continue
        outcomes.append((found, any(subject is photo for photo in photos)))
        if not found:
            print(f"  missed {faults}: {subject.name}, seed {seed}", flush=True)
        if len(outcomes) == PLANTINGS:
            break
    of_photos = [found for found, is_photo in outcomes if is_photo]
    total = sum(found for found, _ in outcomes)
    print(f"{kind}: found {total} of {len(outcomes)}; in photographs {sum(of_photos)} of {len(of_photos)}", flush=True)


def main(folder: str | None = None) -> None:
    small = [digit_subject(steps) for steps in (35, 60, 120)]
    small += [cifar_subject(name, damage) for name in ("cifar10-cnn", "vgg11-slim") for damage in (0, 0.2)]
    photos = [photo_subject(folder, steps) for steps in (30, 90)] if folder else []
    false_alarms(small, photos)
    for kind in (*FAULTS, "two at once"):
        planted(kind, small, photos)


if __name__ == "__main__":
    with scratch_home():
        main(*sys.argv[1:])
