"""Train a bundled generator, on one core: `python -m benchmarks.train_generator mnist-lenet1` takes 40 minutes, and
`python -m benchmarks.train_generator cifar10-vgg11 FOLDER`, with FOLDER as for `train_cifar10`, 70."""

import sys
from dataclasses import replace

import torch

from fuzzlens import worker
from fuzzlens.data import load_data
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.paths import ASSETS
from fuzzlens.runs import GeneratorStore, create_run
from fuzzlens.settings.generator import GeneratorSettings

RECIPES = {
    "mnist-lenet1": GeneratorSettings(model="lenet1", data="mnist:train", learn_steps=12_000, steer_steps=2400),
    "cifar10-vgg11": GeneratorSettings(model="vgg11-slim", data="cifar10:train", learn_steps=14_000, steer_steps=2000),
}


def publish(store: GeneratorStore, name: str) -> None:
    """Bundle a trained generator. Its metadata names the bundled data, though it may have learnt from the full set."""
    generator_file = GeneratorFile.load(store.product, torch.device("cpu"))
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
    publish(store, name)
