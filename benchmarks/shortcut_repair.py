"""How far a repair closes the gap to the twin: `python -m benchmarks.shortcut_repair SCENES MODELS NAME...`.

The folders are those of `benchmarks.audit`, and a NAME is a planted model, such as cifar10-4.
"""

import sys
from copy import deepcopy
from pathlib import Path

import fuzzlens
from benchmarks import scratch_home
from benchmarks.audit import logits_of
from benchmarks.planted import Plant


def measure(plant: Plant, models: Path) -> None:
    """The harmed images are known from the planting, and not from the audit."""
    images, labels, is_marked, _ = plant.data(for_training=False)
    training = plant.data(for_training=True)[:2]
    cheat, twin = (plant.model(models, is_twin=is_twin) for is_twin in (False, True))
    audit = fuzzlens.audit(cheat, images, labels, train_data=training, referee="none")
    repair = fuzzlens.repair(audit, *training, model=cheat, test_data=images, test_labels=labels, images=20)
    repaired = deepcopy(cheat)
    repaired.load_state_dict(repair.state_dict())

    is_harmed = is_marked != (labels == plant.label)
    right = [logits_of(model, images).argmax(1) == labels for model in (cheat, repaired, twin)]
    before, after, goal = (float(is_right[is_harmed].mean()) for is_right in right)
    others = ", ".join(f"{is_right[~is_harmed].mean():.1%}" for is_right in right)
    closed = (after - before) / (goal - before)
    print(plant)
    print(f"  harmed: {before:.1%}, repaired {after:.1%}, twin {goal:.1%}: {closed:.0%} closed")
    print(f"  the others, in that order: {others}")
    print(f"  harmed, by the repair's own report: {repair.report['accuracy']['harmed']}", flush=True)


if __name__ == "__main__":
    scenes, folder, *names = sys.argv[1:]
    with scratch_home():
        for name in names:
            family, _, number = name.rpartition("-")
            measure(Plant(family, int(number), Path(scenes)), Path(folder))
