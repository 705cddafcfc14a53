"""Teach a CIFAR-10 generator which of its pictures show their class, as `train_generator` does for the bundled one.

Many have only the class's colours and textures, which are enough for a label classifier that has seen nothing but real
images. So it also learns a teacher's opinion of drawn ones. The teacher is a linear classifier on timm's ResNet-50,
which is downloaded. The discriminator reads the label classifier's features, so the GAN then trains on.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from benchmarks.recipe import Recipe, Split, sometimes, train
from benchmarks.train_cifar10 import crop_and_flip, read_split
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.learning import RealImages, draw_noise
from fuzzlens.gan.photo_learning import PhotoLearning
from fuzzlens.models.backbone import Backbone
from fuzzlens.models.devices import reduced_precision
from fuzzlens.models.outputs import lead
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.paths import home

CPU = torch.device("cpu")
_TEACHERS_IMAGES = 4000
_DRAWN = 24_000
_DRAWN_AT_ONCE = 40
_CANDIDATES = 4
_DRAWN_IN_A_BATCH = 64
_LAST_STEPS = range(22_000, 30_000)  # the end of a training, in which the learning rates fall to zero


@torch.no_grad()
def _drawn_pictures(file: GeneratorFile) -> Tensor:
    """Uint8 pictures that are each the plainest of a few, since only those could mislead."""
    rng = np.random.default_rng(1)
    places = torch.arange(_DRAWN_AT_ONCE)
    labels = places.repeat_interleave(_CANDIDATES) % 10
    pictures = []
    for _ in range(_DRAWN // _DRAWN_AT_ONCE):
        with reduced_precision(CPU, "bfloat16"):
            drawn = file.plain(1.2 * draw_noise(rng, len(labels), CPU, file.plain.canvas.noise), labels)
            plainest = lead(file.keeper(drawn).float(), labels).view(-1, _CANDIDATES).argmax(1)
        pictures.append(to_bytes(drawn[_CANDIDATES * places + plainest]))
    return torch.cat(pictures)


def _teachers_opinion(pictures: Tensor, training: Split) -> Tensor:
    """For each uint8 picture, a probability for each class."""
    backbone = Backbone("timm/resnet50.a1_in1k", CPU, (160, 160), "bfloat16")

    def features(images: Tensor) -> np.ndarray:
        return torch.cat([backbone.features(batch) for batch in images.split(16)]).numpy()

    images, labels = (part[:_TEACHERS_IMAGES] for part in training)
    teacher = LogisticRegression(C=30, max_iter=1000).fit(features(to_bytes(images)), labels.numpy())
    return torch.tensor(teacher.predict_proba(features(pictures)), dtype=torch.float32)


def _loss(pictures: Tensor, opinions: Tensor, network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    rows = torch.randint(len(pictures), (_DRAWN_IN_A_BATCH,))
    batch = crop_and_flip(torch.cat([images, to_unit(pictures[rows])]))
    batch = sometimes(0.15, batch.mean(1, keepdim=True).expand_as(batch), batch)  # refinement shows it grey copies too
    with reduced_precision(CPU, "bfloat16"):
        of_real, of_drawn = network(batch).float().split([len(images), _DRAWN_IN_A_BATCH])
    return F.cross_entropy(of_real, labels) + F.cross_entropy(of_drawn, opinions[rows])


def train_on(file: GeneratorFile, training: Split) -> None:
    images, labels = training
    learning = PhotoLearning(file.metadata.canvas, RealImages(to_bytes(images), labels.numpy()), "bfloat16")
    for name, network in {"generator": file.plain, "latest": file.plain, "critic": file.critic}.items():
        learning.networks[name].load_state_dict(network.state_dict())
    learning.keeper.load_state_dict(file.keeper.state_dict())
    for step in _LAST_STEPS:
        learning.step(np.random.default_rng(step), step, _LAST_STEPS.stop)
    file.critic.load_state_dict(learning.critic.state_dict())
    file.plain.load_state_dict(learning.generator.state_dict())
    file.steered.load_state_dict(learning.generator.state_dict(), strict=False)


def teach(file: GeneratorFile, folder: Path) -> None:
    """Change the file's networks in place. `folder` holds the full CIFAR-10."""
    training = read_split(folder / "train.npz", CPU)
    pictures = _drawn_pictures(file)
    loss = partial(_loss, pictures, _teachers_opinion(pictures, training))
    recipe = Recipe(lambda: file.keeper, loss, epochs=6, rate=2e-3, decay=0.05)
    train(recipe, training, read_split(folder / "test.npz", CPU), home() / "keeper.safetensors")
    train_on(file, training)
