"""What an audit finds, and what it wrongly states: `python -m benchmarks.audit PART SCENES MODELS`.

PART is shortcuts, unseen, leaks, labels or groups. SCENES has photographs in class folders under train and val.
MODELS is a folder that keeps the planted models, which take about ten minutes to train. `labels` needs cleanlab.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import fuzzlens
from benchmarks import scratch_home
from benchmarks.planted import CPU, Plant, plants, splits
from benchmarks.spoilt_data import COPYING, near_copy, with_wrong_labels
from fuzzlens.audits import groups, leaks
from fuzzlens.audits.boxes import PixelBox
from fuzzlens.audits.reading import finished, read_logits
from fuzzlens.models import Network
from fuzzlens.models.loading import ModelSpec

_LEARNT = 0.2  # the share of other images that its mark must turn, beyond what it does to the twin
_HOSTS = 200
_COPIES = 100
_SHUFFLES = 200
_BUNDLED = {"digits": "lenet5", "cifar10": "vgg11-slim"}


def logits_of(model: object, images: np.ndarray) -> np.ndarray:
    spec = ModelSpec(model) if isinstance(model, str) else ModelSpec("model", in_memory=Network.copy_of("model", model))
    return finished(read_logits(spec.open(images, CPU), images))


def turned_by_the_true_mark(plant: Plant, model: object) -> float:
    images, labels = splits(plant.family, plant.scenes)[1]
    hosts = images[labels != plant.label][:_HOSTS]
    stamped, _ = plant.stamp(hosts, np.ones(len(hosts), bool))
    before, after = (logits_of(model, batch).argmax(1) == plant.label for batch in (hosts, stamped))
    return float(after[~before].mean())


def shortcuts(scenes: Path, models: Path, *, unseen: bool) -> None:
    """Both models are audited on the marked test images alone. For the twin, that is harder than unmarked ones."""
    found = []
    accused = []
    for plant in (plant for plant in plants(scenes) if plant.is_unseen == unseen):
        images, labels, is_marked, boxes = plant.data(for_training=False)
        cheat, twin = (plant.model(models, is_twin=is_twin) for is_twin in (False, True))
        turned = turned_by_the_true_mark(plant, cheat) - turned_by_the_true_mark(plant, twin)
        of_cheat, of_twin = (fuzzlens.audit(model, images, labels, referee="none").shortcuts for model in (cheat, twin))
        is_right = []
        for shortcut in of_cheat:
            box, true_box = PixelBox(*shortcut["box"]), PixelBox(*boxes[shortcut["row"]])
            is_in_place = is_marked[shortcut["row"]] and box.overlap(true_box) >= max(box.area, true_box.area) / 2
            is_right.append(shortcut["class"] == str(plant.label) and is_in_place)
        if turned >= _LEARNT:
            found.append(any(is_right))
        accused.append(bool(of_twin))
        verdicts = f"right {sum(is_right)}, wrong {len(is_right) - sum(is_right)}, twin {len(of_twin)}"
        print(f"{plant} turns {turned:.0%}: {verdicts}", flush=True)
    print(f"Found in {sum(found)} of the {len(found)} that learnt it. Accused {sum(accused)} of {len(accused)} twins.")


def near_copies(scenes: Path, models: Path) -> None:
    """A pair that was not planted counts as false, though each set has a few true copies of its own."""
    rng = np.random.default_rng(1)
    for family in ("digits", "cifar10", "scenes"):
        (training, _), (images, _) = splits(family, scenes)
        originals = rng.choice(len(training), _COPIES, replace=False)
        copies = [near_copy(training[row], COPYING[number % len(COPYING)], rng) for number, row in enumerate(originals)]
        small = [finished(leaks.grey_copies(batch)) for batch in (np.concatenate([copies, images]), training)]
        pairs = finished(leaks.find_copies(*small))
        hits = len(set(pairs) & set(enumerate(originals.tolist())))
        print(f"{family}: {hits} of {_COPIES} copies, and {len(pairs) - hits} other pairs", flush=True)


def _honest_model(family: str, scenes: Path, models: Path) -> object:
    return _BUNDLED.get(family) or Plant(family, 0, scenes).model(models, is_twin=True)


def wrong_labels(scenes: Path, models: Path) -> None:
    from cleanlab.rank import get_label_quality_scores
    from scipy.special import softmax

    for family in ("digits", "cifar10", "scenes"):
        training, (images, labels) = splits(family, scenes)
        spoilt = with_wrong_labels(labels, 0.03, np.random.default_rng(1))
        is_wrong = spoilt != labels
        count = int(is_wrong.sum())
        model = _honest_model(family, scenes, models)
        probabilities = softmax(logits_of(model, images), axis=1)
        methods = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")
        rankings = [get_label_quality_scores(spoilt, probabilities, method=method).argsort() for method in methods]
        print(f"{family}, {count} wrong: cleanlab's three rankings", [int(is_wrong[r[:count]].sum()) for r in rankings])
        for referee in ("none", "auto" if family in _BUNDLED else "learn"):
            learning = {"referee_data": training} if referee == "learn" else {}
            audit = fuzzlens.audit(model, images, spoilt, referee=referee, **learning)  # type: ignore[arg-type]
            rows = [suspect["row"] for suspect in audit.summary["suspect_labels"]]
            print(f"  referee {referee}: {is_wrong[rows[:count]].sum()}, of {len(rows)} suspects", flush=True)


def weak_groups(scenes: Path, models: Path) -> None:
    """The logits of another model stand in for a referee's features, and the table has a column of random words."""
    rng = np.random.default_rng(1)
    for family, other in (("digits", "mnist-referee"), ("cifar10", "cifar10-cnn")):
        _, (images, labels) = splits(family, scenes)
        is_wrong = logits_of(_BUNDLED[family], images).argmax(1) != labels
        features = logits_of(other, images)
        kinds = groups.by_looks(groups.looks_of(images), rng.integers(100, 900, (len(images), 2)))
        kinds |= groups.by_columns({"camera": rng.choice(list("abcdefgh"), len(images)).astype(object)})
        is_for_search = np.arange(len(images)) % 2 == 0
        stated = 0
        for _ in range(_SHUFFLES):
            shuffled = rng.permutation(is_wrong)
            all_kinds = kinds | groups.by_likeness(features, shuffled & is_for_search)
            stated += bool(groups.find_groups(all_kinds, np.arange(len(images)), labels, shuffled, is_for_search))
        print(f"{family}: {stated} of {_SHUFFLES} audits of shuffled mistakes state a group", flush=True)

    _, (images, labels) = splits("cifar10", scenes)
    for _ in range(5):
        dark = rng.choice(len(images), 40, replace=False)
        spoilt = images.copy()
        spoilt[dark] //= 6
        stated_groups = fuzzlens.audit("vgg11-slim", spoilt, labels).summary["groups"]
        print(
            [
                (group["description"], f"{np.isin(dark, group['rows']).sum()} of {len(group['rows'])}")
                for group in stated_groups
            ]
        )


PARTS: dict[str, Callable[[Path, Path], None]] = {
    "shortcuts": partial(shortcuts, unseen=False),
    "unseen": partial(shortcuts, unseen=True),
    "leaks": near_copies,
    "labels": wrong_labels,
    "groups": weak_groups,
}

if __name__ == "__main__":
    part, scenes_folder, models_folder = sys.argv[1:]
    Path(models_folder).mkdir(exist_ok=True)
    with scratch_home():
        PARTS[part](Path(scenes_folder), Path(models_folder))
