"""How many answers reduced precision changes, over 100,100 inputs: `python -m benchmarks.precision FOLDER`.

FOLDER has photographs in ImageNet's class folders. Each model gets the same scorecard twice. The precision is named, so
that the small models use it too, although it does not make them faster.
"""

import sys

import numpy as np

import fuzzlens
from benchmarks import scratch_home
from fuzzlens.scorecards.api import Scorecard
from fuzzlens.sweep.store import Answers


def changed_answers(card: Scorecard) -> np.ndarray:
    return Answers.joined(list(card.store.answers(card.images))).predictions[:, 1:]


def compare(model: str, data: str, images: int) -> None:
    rough = changed_answers(fuzzlens.scorecard(model, data, images=images, precision="bfloat16"))
    exact = changed_answers(fuzzlens.scorecard(model, data, images=images, precision="float32"))
    print(f"{model}: {np.count_nonzero(rough != exact)} of {exact.size:,} answers differ", flush=True)


if __name__ == "__main__":
    with scratch_home():
        compare("vgg11-slim", "cifar10:test", 400)
        compare("lenet5", "mnist:test", 200)
        compare("cifar10-resnet", "cifar10:test", 200)
        compare("timm:resnet18.a1_in1k", sys.argv[1], 100)
        compare("hf:google/vit-base-patch16-224", sys.argv[1], 10)
