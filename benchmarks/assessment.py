"""A whole assessment, over that of another version: `python -m benchmarks.assessment CHECKOUT FOLDER`.

FOLDER has `train` and `val`, each with a folder of photographs for each class. A ResNet-18 is fine-tuned on the first.
"""

import json
import sys
import time
from pathlib import Path

from safetensors.torch import save_model

from benchmarks import ROOT, scratch_home
from benchmarks.commands import run_command
from benchmarks.health import photo_subject
from fuzzlens.scorecards.focus import WORST

TRAINING_STEPS = 90


def assess(checkout: Path, home: Path, flags: list[str]) -> float:
    """Print the seconds that it takes and its worst conditions, which should be known no less surely."""
    start = time.perf_counter()
    summary = json.loads(run_command(checkout, home, ("assess", *flags, "--referee", "learn", "--json")))
    took = time.perf_counter() - start
    print(f"{checkout}: {took:.0f} s, with {summary['survey']['inputs']:,} inputs in its survey")
    for condition in sorted(summary["scorecard"]["conditions"], key=lambda row: row["accuracy"])[:WORST]:
        print(
            f"  {condition['condition']}: {condition['accuracy']:.1%} ({condition['low']:.1%}–{condition['high']:.1%})"
        )
    return took


def main(checkout: Path, folder: Path, work: Path) -> None:
    subject = photo_subject(str(folder), TRAINING_STEPS)
    weights = str(work / "resnet18.safetensors")
    save_model(subject.net, weights)
    flags = ["--model", "timm:resnet18", "--weights", weights, "--data", str(folder.resolve() / "val")]
    flags += ["--classes", ",".join(subject.data.names), "--size", str(subject.data.shape[0]), "--crop", "squash"]
    print(f"Ours over theirs: {assess(ROOT, work / 'ours', flags) / assess(checkout, work / 'theirs', flags):.2f}×")


if __name__ == "__main__":
    with scratch_home() as home:
        main(Path(sys.argv[1]), Path(sys.argv[2]), home)
