"""Drawing many images from a generator and reading them with a model, a batch at a time."""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.activation import scale_layer
from fuzzlens.gan.learning import draw_noise
from fuzzlens.gan.networks import Generator
from fuzzlens.models import Classifier, Reading
from fuzzlens.models.neurons import spans
from fuzzlens.models.outputs import predicted_classes
from fuzzlens.models.pixels import to_bytes

_BATCH = 250


@torch.no_grad()
def draw(generator: Generator, noise: Tensor, labels: np.ndarray, neurons: np.ndarray | None) -> Tensor:
    """The generator's images, as uint8 `[N, C, H, W]`. `neurons` is None for one that has not been steered."""
    device_labels = torch.from_numpy(labels).to(noise.device)
    batches = []
    for start in range(0, len(labels), _BATCH):
        rows = slice(start, start + _BATCH)
        targets = None if neurons is None else neurons[rows]
        batches.append(to_bytes(generator(noise[rows], device_labels[rows], targets)))
    return torch.cat(batches)


def draw_any(generator: Generator, labels: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, np.ndarray | None]:
    """Images of these classes, each aimed at a random neuron, and those neurons."""
    is_steered = bool(generator.widths)
    neurons = rng.integers(sum(generator.widths), size=len(labels)) if is_steered else None
    noise = draw_noise(rng, len(labels), next(generator.parameters()).device, generator.canvas.noise)
    return draw(generator, noise, labels, neurons), neurons


def read(model: Classifier, images: Tensor) -> Reading:
    """One reading of any number of uint8 images."""
    readings = [model.read(batch) for batch in images.split(_BATCH)]
    logits = torch.cat([reading.logits for reading in readings])
    neurons = torch.cat([reading.neurons for reading in readings])
    return Reading(logits, neurons)


def predictions_in(reading: Reading) -> np.ndarray:
    """The class of each image that was read, `[N]`."""
    return predicted_classes(reading.logits).cpu().numpy()


def scaled_neurons_in(reading: Reading, model: Classifier) -> np.ndarray:
    """The neurons as NC sees them, `[N, neurons]`: each image's values mapped onto [0, 1] within each layer."""
    layers = [scale_layer(reading.neurons[:, span]) for span in spans(model.layers)]
    return torch.cat(layers, dim=1).cpu().numpy()
