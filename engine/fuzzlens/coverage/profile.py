"""Each neuron's range on the profile data, cached by model and data."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from fuzzlens.data import ImageSet
from fuzzlens.errors import ModelError
from fuzzlens.models import Classifier
from fuzzlens.models.neurons import spans
from fuzzlens.models.pixels import to_device
from fuzzlens.paths import ASSETS, home, write_whole
from fuzzlens.records import Layer

_FLOAT_NOISE = 4e-6  # over ten times the most that the batch size moves a LeNet's neuron
_KEY_IMAGES = 8  # images whose readings are part of the cache's key


@dataclass(frozen=True)
class Profile:
    """Each neuron's least value, greatest value and standard deviation on the profile data. All are `[neurons]`.

    `tolerance` is how far float arithmetic may move a value when only the batch size changes. A value must pass
    a bound by more than that to be beyond it.
    """

    low: Tensor
    high: Tensor
    std: Tensor
    tolerance: Tensor

    @classmethod
    def of(cls, low: Tensor, high: Tensor, std: Tensor, layers: Sequence[Layer]) -> "Profile":
        """The profile with these statistics, and a tolerance that suits their sizes."""
        sizes = torch.maximum(low.abs(), high.abs())
        # A value near zero is a difference of larger terms, so it carries the noise of its layer's typical size.
        typical_sizes = []
        for span in spans(layers):
            layer_sizes = sizes[span]
            median = layer_sizes[layer_sizes > 0].median().nan_to_num()
            typical_sizes.append(median.expand_as(layer_sizes))
        return cls(low, high, std, tolerance=_FLOAT_NOISE * (sizes + torch.cat(typical_sizes)))

    @property
    def dead(self) -> Tensor:
        """Which neurons never varied, as bools. They have no sections, but stay in every denominator."""
        return self.high - self.low <= self.tolerance

    @property
    def precision(self) -> Tensor:
        """One over the standard deviation; zero for a dead neuron, which no objective should chase."""
        return self.std.reciprocal().masked_fill(self.dead | (self.std == 0), 0)

    def bounds(self, sigma: float) -> tuple[Tensor, Tensor]:
        """The low and high bounds, each moved outwards by `sigma` standard deviations."""
        return self.low - sigma * self.std, self.high + sigma * self.std

    def to(self, device: torch.device) -> "Profile":
        return Profile(**{name: values.to(device) for name, values in vars(self).items()})


def compute_profile(
    model: Classifier, data: ImageSet, batch_size: int, on_progress: Callable[[float], None]
) -> Profile:
    """The profile of one pass over `data`, on the CPU. `on_progress` is told the share that is done."""

    def batches() -> Iterator[Tensor]:
        for number, reading in enumerate(model.read_all(data.images, batch_size), start=1):
            yield reading.neurons
            on_progress(min(1, number * batch_size / len(data)))

    return profile_of(batches(), model.layers, f"{model.network.name} gives NaN or infinity on {data.name}.")


def profile_of(batches: Iterator[Tensor], layers: Sequence[Layer], complaint: str) -> Profile:
    """The profile of some `[batch, neurons]` matrices, on the CPU. None of them is kept.

    `complaint` is the sentence that begins the error if a value is NaN or infinite.
    """
    first_batch = next(batches)
    origin = first_batch[0]  # sums that are taken about a real value lose fewer digits than sums about zero
    low = origin
    high = origin
    count = 0
    sums = torch.zeros((2, len(origin)), dtype=torch.float64)  # of the offsets, and of their squares
    for values in chain([first_batch], batches):
        low = low.minimum(values.amin(0))
        high = high.maximum(values.amax(0))
        count += len(values)
        offsets = values - origin
        sums += torch.stack([offsets.sum(0), offsets.square().sum(0)]).cpu()
    if not (low.isfinite() & high.isfinite()).all():
        raise ModelError(f"{complaint} Check the model and its data.")
    mean, mean_square = sums / count
    variance = (mean_square - mean**2).clamp_min(0)
    return Profile.of(low.cpu(), high.cpu(), variance.sqrt().float(), layers)


def load_profile(model: Classifier, data: ImageSet, batch_size: int, on_progress: Callable[[float], None]) -> Profile:
    """The shipped or cached profile, computed first if it is missing or damaged."""
    cached_path = home() / "profiles" / f"{_cache_key(model, data, batch_size)}.safetensors"
    for path in (shipped_path(model, data), cached_path):
        with contextlib.suppress(OSError, SafetensorError, TypeError):
            return Profile(**load(path.read_bytes()))
    profile = compute_profile(model, data, batch_size, on_progress)
    with contextlib.suppress(OSError):  # a read-only home only costs time
        save_profile(profile, cached_path)
    return profile


def shipped_path(model: Classifier, data: ImageSet) -> Path:
    """Where a bundled model's profile would be. Shipping it spares the first campaign a pass over 60,000 images."""
    network = model.network
    weights = f"{network.name} {network.digest} {network.shape} {network.normalisation}"
    if network.channel_order != "rgb":
        weights += f" {network.channel_order}"
    identity = f"{weights} {data.digest} {model.convention} {model.layers}"
    key = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return ASSETS / "profiles" / f"{key}.safetensors"


def _cache_key(model: Classifier, data: ImageSet, batch_size: int) -> str:
    # Weights alone would miss a change in the model's code, such as its normalisation. A few readings do not.
    readings = model.read(to_device(data.images[:_KEY_IMAGES], model.device)).neurons.cpu().numpy()
    # The batch size moves the bounds' last bits, and a campaign must not depend on who filled the cache.
    identity = f"{model.network.digest} {data.digest} {model.convention} {model.layers} {batch_size}"
    return hashlib.sha256(identity.encode() + readings.tobytes()).hexdigest()[:32]


def save_profile(profile: Profile, path: Path) -> None:
    write_whole(path, save(vars(profile)))
