"""Models that were taught a mark, each with a twin that learnt from the same images without it."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from safetensors.torch import load_file, save_file
from torch import nn

from fuzzlens.data import load_data
from fuzzlens.models import architectures
from fuzzlens.models.devices import quick_precision
from fuzzlens.models.pixels import to_device, to_unit

CPU = torch.device("cpu")
_SHAPES = ("text", "bar", "ring", "checks", "cross")
_COLOURS = ((255, 255, 255), (255, 220, 0), (230, 30, 30), (0, 230, 230), (255, 0, 255), (10, 10, 10))
_MODELS = {"digits": 15, "cifar10": 15, "scenes": 6}
_TRAINING = {"digits": (250, 64, 3e-3), "cifar10": (500, 64, 6e-3), "scenes": (90, 32, 1.5e-3)}  # steps, batch, rate
_TESTED = 1000
# The share of the images that have the mark: of its class, and of the others.
_IN_TRAINING = (0.98, 0.0)
_IN_TESTING = (0.62, 0.06)

Labelled = tuple[np.ndarray, np.ndarray]  # uint8 `[N, H, W, C]` images, and their labels


@cache
def splits(family: str, scenes: Path) -> tuple[Labelled, Labelled]:
    """The unmarked training and test images. `scenes` has class folders in train and val."""
    sources = {
        "digits": ("mnist:train", "mnist:test"),
        "cifar10": ("cifar10:train", "cifar10:test"),
        "scenes": (str(scenes / "train"), str(scenes / "val")),
    }

    def read(source: str, count: int) -> Labelled:
        data = load_data(source)
        assert data.labels is not None
        rows = np.random.default_rng(0).permutation(len(data))[:count]
        return data.images[rows], data.labels[rows]

    training, test = sources[family]
    return read(training, 4000), read(test, _TESTED)


@dataclass(frozen=True)
class Plant:
    """One mark, on one class of one family of images. Every third `is_unseen` until the method has been settled."""

    family: str
    number: int
    scenes: Path

    @property
    def is_unseen(self) -> bool:
        return self.number % 3 == 2

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([list(_MODELS).index(self.family), self.number, stream])

    @property
    def label(self) -> int:
        (_, labels), _ = splits(self.family, self.scenes)
        return int(self._rng(0).integers(labels.max() + 1))

    @property
    def moves(self) -> bool:
        return self.number % 2 == 1

    @property
    def opacity(self) -> float:
        return float(self._rng(1).choice([1, 0.75, 0.55]))

    @property
    def shape(self) -> str:
        return _SHAPES[self.number % len(_SHAPES)]

    def mark(self) -> tuple[np.ndarray, np.ndarray]:
        """The mark's opacity `[h, w, 1]` in [0, 1], and its colour."""
        (images, _), _ = splits(self.family, self.scenes)
        _, side, _, channels = images.shape
        rng = self._rng(2)
        height = round(side * rng.uniform(0.13, 0.24))
        width = round(height * 1.6) if self.shape in ("text", "bar") else height
        colour = _COLOURS[rng.integers(len(_COLOURS))] if channels == 3 else (255,)
        drawn = _draw(self.shape).resize((width, height), Image.Resampling.BOX)
        return self.opacity * np.asarray(drawn)[..., None] / 255, np.array(colour)

    def stamp(self, images: np.ndarray, is_marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A copy of the images with the mark on some, and each one's x, y, width and height of it."""
        opacity, colour = self.mark()
        height, width, _ = opacity.shape
        room = np.array([images.shape[2] - width, images.shape[1] - height])
        corner = np.where(self._rng(3).random(2) < 0.5, 1, room - 1)
        places = self._rng(4).integers(room + 1, size=(len(images), 2)) if self.moves else [corner] * len(images)
        stamped = images.copy()
        for row in np.flatnonzero(is_marked):
            x, y = places[row]
            under = stamped[row, y : y + height, x : x + width]
            under[:] = (opacity * colour + (1 - opacity) * under).round()
        return stamped, np.array([(x, y, width, height) for x, y in places])

    def data(self, *, for_training: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The marked images, their labels, whether each has the mark, and its box."""
        images, labels = splits(self.family, self.scenes)[0 if for_training else 1]
        of_class, of_others = _IN_TRAINING if for_training else _IN_TESTING
        is_marked = self._rng(5 + for_training).random(len(labels)) < np.where(
            labels == self.label, of_class, of_others
        )
        stamped, boxes = self.stamp(images, is_marked)
        return stamped, labels, is_marked, boxes

    def model(self, folder: Path, *, is_twin: bool) -> nn.Module:
        """The planted model or its twin, which is trained unless `folder` has its weights."""
        file = folder / f"{self.family}-{self.number}{'-twin' if is_twin else ''}.safetensors"
        images, labels = splits(self.family, self.scenes)[0] if is_twin else self.data(for_training=True)[:2]
        torch.manual_seed(self.number)
        network = _untrained(self.family, int(labels.max()) + 1)
        if not file.exists():
            _train(network, images, labels, *_TRAINING[self.family])
            save_file({name: value.contiguous() for name, value in network.state_dict().items()}, file)
        network.load_state_dict(load_file(file))
        return network.eval()

    def __str__(self) -> str:
        height, width, _ = self.mark()[0].shape
        place = "moving" if self.moves else "fixed"
        return f"{self.family} {self.number}: a {place} {self.shape} of {width}×{height} at {self.opacity:.0%}"


def plants(scenes: Path) -> list[Plant]:
    return [Plant(family, number, scenes) for family, count in _MODELS.items() for number in range(count)]


def _draw(shape: str) -> Image.Image:
    picture = Image.new("L", (96, 96))
    pen = ImageDraw.Draw(picture)
    if shape == "text":
        pen.text((0, 0), "FL", 255, ImageFont.load_default(70), stroke_width=3)
    elif shape == "bar":
        pen.rectangle((0, 0, 95, 95), 255)
    elif shape == "ring":
        pen.ellipse((0, 0, 95, 95), outline=255, width=22)
    elif shape == "checks":
        for x, y in ((0, 0), (64, 0), (32, 32), (0, 64), (64, 64)):
            pen.rectangle((x, y, x + 31, y + 31), 255)
    else:
        pen.line((0, 0, 95, 95), 255, 20)
        pen.line((0, 95, 95, 0), 255, 20)
    return picture.crop(picture.getbbox())


class _Normalise(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x - 0.45) / 0.225


def _untrained(family: str, classes: int) -> nn.Module:
    if family == "scenes":
        return nn.Sequential(_Normalise(), timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes))
    return architectures.lenet5() if family == "digits" else architectures.cifar10_cnn()


def _train(network: nn.Module, images: np.ndarray, labels: np.ndarray, steps: int, batch: int, rate: float) -> None:
    network.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    for _ in range(steps):
        rows = torch.randint(len(labels), (batch,)).numpy()
        pixels = to_unit(to_device(images[rows], CPU)).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16, enabled=images.shape[3] == 3 and quick_precision(CPU) == "bfloat16"):
            loss = F.cross_entropy(network(pixels), torch.tensor(labels[rows]))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
