"""A ResNet-18 that is fine-tuned on a few broad classes of photographs, as a user's own model would be.

The photographs come in a folder for each ImageNet class, named by its WordNet id. They are grouped into four broad
classes by the tables below, which a language model wrote from the names of the classes.
"""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from safetensors.torch import save_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, ImageNetInfo
from torch import Tensor
from torchvision.transforms import v2

BACKBONE = "resnet18.a1_in1k"
CLASSES = ("animal", "object", "place", "vehicle")
SIDE = 96
_LAST_ANIMAL = "n02655020"
_VEHICLES = """
    aircraft carrier, airliner, cab, canoe, electric locomotive, fire engine, go-kart, grille, jeep, liner, minibus,
    Model T, moped, mountain bike, moving van, passenger car, pickup, police van, racer, school bus, schooner,
    speedboat, streetcar, tank, tractor, trailer truck, trolleybus, unicycle, warplane, wing"""
_PLACES = """
    alp, altar, bannister, barn, beacon, bell cote, butcher shop, castle, chainlink fence, church, cinema, coral reef,
    crane, dock, drilling platform, fountain, geyser, greenhouse, lakeside, library, maze, megalith, monastery, mosque,
    obelisk, palace, pedestal, pier, prison, promontory, restaurant, steel arch bridge, stone wall, stupa,
    suspension bridge, thatch, tile roof, toyshop, triumphal arch, vault, volcano, water tower, worm fence"""
_EPOCHS = 8
_BATCH = 25


def _broad_class(wordnet_id: str, imagenet: ImageNetInfo) -> str:
    if wordnet_id <= _LAST_ANIMAL:
        return "animal"
    name = imagenet.label_name_to_description(wordnet_id).split(",")[0]
    for broad_class, table in (("vehicle", _VEHICLES), ("place", _PLACES)):
        if name in map(str.strip, table.split(",")):
            return broad_class
    return "object"


def read_photographs(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Every photograph as uint8 `[N, SIDE, SIDE, 3]`, and its place in `CLASSES`."""
    imagenet = ImageNetInfo()
    files = sorted(folder.glob("n*/*"))
    images = [np.asarray(ImageOps.fit(Image.open(file).convert("RGB"), (SIDE, SIDE))) for file in files]
    labels = [CLASSES.index(_broad_class(file.parent.name, imagenet)) for file in files]
    return np.stack(images), np.array(labels)


def halves(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on and those to hold out, each with half of every class. They never change."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[labels[shuffled].argsort(kind="stable")]
    return by_class[0::2], by_class[1::2]


def _fit_head(network: Any, pixels: Tensor, labels: Tensor) -> None:
    """Fit the last layer alone, so that its random weights do not disturb the backbone."""
    with torch.no_grad():
        features = network.forward_head(network.forward_features(pixels), pre_logits=True)
    optimiser = torch.optim.AdamW(network.fc.parameters(), 3e-3, weight_decay=0.5)
    for _ in range(200):
        optimiser.zero_grad()
        F.cross_entropy(network.fc(features), labels).backward()
        optimiser.step()


def fine_tune(images: np.ndarray, labels: np.ndarray, random_seed: int, file: Path) -> None:
    """Fit a new head, then train every layer with random crops and mirror images, and save the weights."""
    torch.manual_seed(random_seed)
    network = timm.create_model(BACKBONE, pretrained=True, num_classes=int(labels.max()) + 1).eval()
    network.to(memory_format=torch.channels_last)
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
    pixels = v2.functional.normalize(pixels, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    targets = torch.from_numpy(labels)
    _fit_head(network, pixels, targets)

    augment = v2.Compose([v2.RandomResizedCrop(images.shape[1], scale=(0.6, 1)), v2.RandomHorizontalFlip()])
    batches = [rows for _ in range(_EPOCHS) for rows in torch.randperm(len(images)).split(_BATCH)]
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
    for rows in batches:
        batch = torch.stack([augment(image) for image in pixels[rows]]).contiguous(memory_format=torch.channels_last)
        optimiser.zero_grad()
        F.cross_entropy(network(batch), targets[rows], label_smoothing=0.1).backward()
        optimiser.step()
        schedule.step()
    save_file({name: value.contiguous() for name, value in network.state_dict().items()}, file)
