"""Train the bundled generator: `python -m benchmarks.train_generator`. It takes about 40 minutes on one core."""

import shutil

import torch

from fuzzlens import worker
from fuzzlens.paths import ASSETS
from fuzzlens.runs import GeneratorStore, create_run
from fuzzlens.settings.generator import GeneratorSettings

RECIPE = GeneratorSettings(model="lenet1", data="mnist:train", learn_steps=12_000, steer_steps=2400, device="cpu")

if __name__ == "__main__":
    torch.set_num_threads(1)
    store = create_run(RECIPE)
    assert isinstance(store, GeneratorStore)
    print(f"Watch run {store.id} on the Generator page.")
    worker.work(store)
    (ASSETS / "generators").mkdir(exist_ok=True)
    shutil.copyfile(store.product, ASSETS / "generators" / "mnist-lenet1.safetensors")
