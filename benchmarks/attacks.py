"""The attacks beside AutoAttack's and Foolbox's: `python -m benchmarks.attacks`."""

import time
from collections.abc import Callable
from functools import partial

import foolbox
import numpy as np
import torch
from pyautoattack.autopgd_base import APGDAttack, APGDAttack_targeted
from pyautoattack.square import SquareAttack
from torch import Tensor

from fuzzlens.data import load_data
from fuzzlens.models import Classifier, load_network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_bytes, to_device, to_unit
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.settings.mutators import MutatorSettings

CPU = torch.device("cpu")
BATCH = 100
# The model, its data, how many images APGD gets, and an ε in grey levels at which about half of them hold.
SUBJECTS = (("lenet5", "mnist:test", 1000, 25), ("vgg11-slim", "cifar10:test", 300, 1))
FEW_IMAGES = 100
MINIMAL_IMAGES = 50

Attack = Callable[[Tensor, Tensor], Tensor]


def ours(spelling: str, model: Classifier) -> Attack:
    """Our attack. Like AutoAttack's, it is given only the images that the model reads rightly."""
    mutator = build_mutator(MutatorSettings.parse(spelling))
    rng = np.random.default_rng(0)

    def attack(pixels: Tensor, labels: Tensor) -> Tensor:
        right = model.predict(to_bytes(pixels)) == labels
        result = pixels.clone()
        result[right] = mutator(pixels[right], mutator.draw(int(right.sum()), rng), Target.of(model, labels[right]))
        return result

    return attack


def compare(title: str, attacks: dict[str, Attack], model: Classifier, pixels: Tensor, labels: Tensor) -> None:
    """Print each attack's robust accuracy, as it is and in 8 bits, and its time. They take turns at each batch."""
    results: dict[str, list[Tensor]] = {name: [] for name in attacks}
    seconds = dict.fromkeys(attacks, 0.0)
    for batch, batch_labels in zip(pixels.split(BATCH), labels.split(BATCH), strict=True):
        for name, attack in attacks.items():
            start = time.perf_counter()
            results[name].append(attack(batch, batch_labels).detach())
            seconds[name] += time.perf_counter() - start
    for name, parts in results.items():
        attacked = torch.cat(parts)
        holds = model.logits(attacked.clone()).argmax(1) == labels
        holds_rounded = model.predict(to_bytes(attacked)) == labels
        lengths = (attacked - pixels).flatten(1).norm(dim=1)
        print(
            f"{title}, {len(labels)} images, {name}: accuracy {holds.float().mean():.1%}, in 8 bits "
            f"{holds_rounded.float().mean():.1%}; median L2 {lengths[~holds & (lengths > 0)].median():.3f}; "
            f"{seconds[name] / seconds['ours']:.2f}× our time",
            flush=True,
        )


def measure(name: str, source: str, count: int, level: int) -> None:
    data = load_data(source)
    model = ModelSpec(name).open(data.images, CPU)
    module = load_network(name).module.eval().requires_grad_(False)
    pixels = to_unit(to_device(data.images[:count], CPU))
    labels = torch.tensor(np.asarray(data.labels)[:count]).long()
    eps = level / 255
    bounded = {
        f"apgd:eps={level}/255:steps=100": (APGDAttack(module, eps=eps), count),
        f"apgd:eps={level}/255:steps=100:targets=3": (
            APGDAttack_targeted(module, eps=eps, n_target_classes=3),
            FEW_IMAGES,
        ),
        f"square:eps={2 * level}/255:queries=500": (
            SquareAttack(module, n_queries=500, eps=2 * eps, resc_schedule=False),
            FEW_IMAGES,
        ),
    }
    for spelling, (peer, images) in bounded.items():
        attacks = {"ours": ours(spelling, model), "AutoAttack": peer.perturb}
        compare(f"{name}, {spelling}", attacks, model, pixels[:images], labels[:images])

    their_model = foolbox.PyTorchModel(module, (0, 1), CPU)
    minimal = {
        "deepfool:eps=1": foolbox.attacks.L2DeepFoolAttack(),
        "fmn:eps=1:steps=100": foolbox.attacks.L2FMNAttack(),
        "cw:eps=1": foolbox.attacks.L2CarliniWagnerAttack(5, steps=60, stepsize=0.1, initial_const=0.1),
    }
    for spelling, peer in minimal.items():
        attacks = {"ours": ours(spelling, model), "Foolbox": partial(peer.run, their_model)}
        compare(f"{name}, {spelling}", attacks, model, pixels[:MINIMAL_IMAGES], labels[:MINIMAL_IMAGES])


if __name__ == "__main__":
    for subject in SUBJECTS:
        measure(*subject)
