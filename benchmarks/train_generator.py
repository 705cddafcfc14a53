"""Train a bundled generator on one core: `python -m benchmarks.train_generator NAME [FOLDER]`.

For photographs, FOLDER holds the full CIFAR-10, as for `train_cifar10`.
`docs/architecture.md` says how long each takes.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.teach_generator import teach
from fuzzlens.data import load_data
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.objective import Objective
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.paths import ASSETS
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run

_DIGITS = GeneratorSettings(model="lenet1", data="mnist:train", learn_steps=12_000)
_COLOUR = GeneratorSettings(model="vgg11-slim", data="cifar10:train")
_HANDWRITING = Objective(error=0.8, neuron=2, keeper=3, anchor=33)

CHANGES: dict[str, tuple[GeneratorSettings, dict[str, Any]]] = {
    "mnist-lenet1": (_DIGITS, {"steer_steps": 2400, "pose": True}),
    "mnist-handwriting": (_DIGITS, {"reuse": "mnist-lenet1", "steer_steps": 1800, "objective": _HANDWRITING}),
    "cifar10-photos": (_COLOUR, {"precision": "bfloat16", "learn_steps": 35_000, "steer_steps": 0}),
}
RECIPES = {name: base.model_copy(update=changes) for name, (base, changes) in CHANGES.items()}


def publish(generator_file: GeneratorFile, name: str) -> None:
    """Bundle a trained generator. Its metadata names the bundled data, though it may have learnt from the full set."""
    data = RECIPES[name].data
    settings = {**generator_file.metadata.settings, "data": data}
    settings.pop("reuse", None)
    hashes = {**generator_file.metadata.hashes, "data": load_data(data).digest}
    generator_file.metadata = replace(generator_file.metadata, settings=settings, hashes=hashes)
    generator_file.save(ASSETS / "generators" / f"{name}.safetensors")


if __name__ == "__main__":
    torch.set_num_threads(1)
    name, *folder = sys.argv[1:]
    data = f"{folder[0]}/train.npz" if folder else RECIPES[name].data
    store = create_run(RECIPES[name].model_copy(update={"data": data, "device": "cpu"}))
    assert isinstance(store, GeneratorStore)
    print(f"Watch run {store.id} on the Generator page.")
    worker.work(store)
    trained = GeneratorFile.load(store.product, torch.device("cpu"))
    if trained.metadata.canvas.photo:
        teach(trained, Path(folder[0]))
    publish(trained, name)
