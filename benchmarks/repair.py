"""Repair a model from its scorecard, with three random seeds: `python -m benchmarks.repair MODEL FOLDER`.

For the MODEL `vgg11-slim` or `resnet18-cifar10`, FOLDER is as for `train_cifar10`. For `resnet18`, it holds photographs
as `photo_model` describes. With `--keep`, the runs stay in that folder, and a second call carries on from there.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import fuzzlens
from benchmarks import photo_model
from fuzzlens.errors import RunError
from fuzzlens.records import RunState
from fuzzlens.repair.api import Repair, repair
from fuzzlens.repair.results import MODELS, read_change
from fuzzlens.repair.store import RepairStore
from fuzzlens.repair.view import MODEL_TITLES, in_points, method_note
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.scorecards.api import Scorecard

RANDOM_SEEDS = (1, 2, 3)
# The defaults were chosen on the CIFAR-10 test images after these, and on the training half of the photographs.
CIFAR10_TEST_IMAGES = 7000
CIFAR10_SCORECARD_IMAGES = 500
PHOTO_STEPS = 120
# The photographs are too few to show one point of clean accuracy, so a ResNet is also tuned on part of CIFAR-10.
FEW_CLASSES = 4
FEW_CLASSES_SIDE = 64
FEW_CLASSES_IMAGES = {"train": 600, "test": 2000}
_HEADER = (
    "Random seed",
    *(MODEL_TITLES[model] for model in MODELS),
    "Won back",
    "Repaired − AugMix",
    "Clean: original",
    "Clean: repaired − original",
    "Not trained on: original, AugMix, repaired",
)


def _cifar10(folder: Path, scratch: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of the scorecard, and those of its repairs."""
    with np.load(folder / "test.npz") as arrays:
        test = {name: arrays[name][:CIFAR10_TEST_IMAGES] for name in ("images", "labels")}
    np.savez(scratch / "cifar10-test.npz", **test)
    scorecard = {"model": "vgg11-slim", "data": scratch / "cifar10-test.npz", "images": CIFAR10_SCORECARD_IMAGES}
    return scorecard, {"data": "cifar10:train"}


def _photographs(folder: Path, scratch: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of the scorecard, and those of its repairs."""
    images, labels = photo_model.read_photographs(folder)
    training_rows, held_out_rows = photo_model.halves(labels)
    np.savez(scratch / "photos-train.npz", images=images[training_rows], labels=labels[training_rows])
    np.savez(scratch / "photos-test.npz", images=images[held_out_rows], labels=labels[held_out_rows])
    weights = scratch / "resnet18.safetensors"
    if not weights.exists():
        photo_model.fine_tune(images[training_rows], labels[training_rows], 0, weights)
    scorecard = {
        "model": "timm:resnet18",
        "data": scratch / "photos-test.npz",
        "weights": weights,
        "classes": ",".join(photo_model.CLASSES),
        "size": photo_model.SIDE,
        "normalise": "imagenet",
    }
    return scorecard, {"data": scratch / "photos-train.npz", "steps": PHOTO_STEPS}


def _few_classes(folder: Path, scratch: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of the scorecard, and those of its repairs."""
    size = (FEW_CLASSES_SIDE, FEW_CLASSES_SIDE)
    weights = scratch / "resnet18-cifar10.safetensors"
    for split, count in FEW_CLASSES_IMAGES.items():
        with np.load(folder / f"{split}.npz") as arrays:
            rows = np.flatnonzero(arrays["labels"] < FEW_CLASSES)[:count]
            images = np.stack([np.asarray(Image.fromarray(image).resize(size)) for image in arrays["images"][rows]])
            labels = arrays["labels"][rows].astype(np.int64)
        np.savez(scratch / f"few-{split}.npz", images=images, labels=labels)
        if split == "train" and not weights.exists():
            photo_model.fine_tune(images, labels, 0, weights)
    scorecard = {
        "model": "timm:resnet18",
        "data": scratch / "few-test.npz",
        "weights": weights,
        "size": FEW_CLASSES_SIDE,
        "normalise": "imagenet",
        "images": 100,
    }
    return scorecard, {"data": scratch / "few-train.npz", "steps": 100, "images": 300}


def _scorecard(name: str, settings: dict[str, Any]) -> Scorecard:
    try:
        card = fuzzlens.open_scorecard(name)
    except RunError:
        return fuzzlens.scorecard(**settings, name=name)
    return card if card.state == RunState.FINISHED else card.resume()


def _repair(card: Scorecard, name: str, settings: dict[str, Any]) -> Repair:
    for store in list_runs(RepairStore):
        if store.settings.name == name:
            stored = Repair(store)
            return stored if stored.state == RunState.FINISHED else stored.resume()
    return repair(card, **settings, name=name, precision="float32")


def _row(random_seed: int, report: dict[str, Any]) -> list[str]:
    accuracy = report["accuracy"]
    return [
        str(random_seed),
        *(f"{accuracy['trained'][model]:.1%}" for model in MODELS),
        f"{report['won_back']:.0%}",
        in_points(read_change(report["against"]["trained"]["augmix"])),
        f"{accuracy['clean']['original']:.1%}",
        in_points(read_change(report["against"]["clean"]["original"])),
        ", ".join(f"{accuracy['untrained'][model]:.1%}" for model in ("original", "augmix", "repaired")),
    ]


def _print_row(cells: list[str] | tuple[str, ...]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


_PREPARATIONS = {"vgg11-slim": _cifar10, "resnet18": _photographs, "resnet18-cifar10": _few_classes}


def measure(model: str, folder: Path, scratch: Path) -> None:
    scorecard_settings, repair_settings = _PREPARATIONS[model](folder, scratch)
    card = _scorecard(f"Scorecard of {model}", scorecard_settings)
    _print_row(_HEADER)
    reports = []
    for random_seed in RANDOM_SEEDS:
        name = f"Repair {random_seed} of {model}"
        reports.append(_repair(card, name, {**repair_settings, "random_seed": random_seed}).report)
        _print_row(_row(random_seed, reports[-1]))

    print("Trained on:", ", ".join(cause["spelling"] for cause in reports[0]["causes"]))
    print(method_note(reports[0]))
    won_back = statistics.mean(report["won_back"] for report in reports)
    clean = statistics.mean(report["against"]["clean"]["original"]["difference"]["value"] for report in reports)
    lead = statistics.mean(report["against"]["trained"]["augmix"]["difference"]["value"] for report in reports)
    print(f"Means: {won_back:.0%} won back, {100 * clean:+.1f} points clean, {100 * lead:+.1f} points over AugMix.")
    print(f"This call took {time.process_time():.0f} CPU seconds.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=_PREPARATIONS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (arguments.keep or Path(temporary)).absolute()
        scratch.mkdir(parents=True, exist_ok=True)
        os.environ["FUZZLENS_HOME"] = str(scratch / "home")
        measure(arguments.model, arguments.folder, scratch)
