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
_WITNESSES = 8


@dataclass(frozen=True)
class Profile:
    """Per-neuron `[neurons]` statistics.

    `tolerance` is how far float arithmetic may move a value when only the batch size changes. A value must pass
    a bound by more than that to be beyond it.
    """

    low: Tensor
    high: Tensor
    std: Tensor
    tolerance: Tensor

    @classmethod
    def of(cls, low: Tensor, high: Tensor, std: Tensor, layers: Sequence[Layer]) -> "Profile":
        size = torch.maximum(low.abs(), high.abs())
        # A value near zero is a difference of larger terms, so it carries the noise of its layer's typical size.
        typical = [size[span][size[span] > 0].median().nan_to_num().expand_as(size[span]) for span in spans(layers)]
        return cls(low, high, std, _FLOAT_NOISE * (size + torch.cat(typical)))

    @property
    def dead(self) -> Tensor:
        """Neurons whose value never varied. They have no sections, but stay in every denominator."""
        return self.high - self.low <= self.tolerance

    @property
    def precision(self) -> Tensor:
        """One over the standard deviation; zero for a dead neuron, which no objective should chase."""
        return self.std.reciprocal().masked_fill(self.dead | (self.std == 0), 0)

    def bounds(self, sigma: float) -> tuple[Tensor, Tensor]:
        return self.low - sigma * self.std, self.high + sigma * self.std

    def to(self, device: torch.device) -> "Profile":
        return Profile(*(values.to(device) for values in vars(self).values()))


def compute_profile(
    model: Classifier, data: ImageSet, batch_size: int, on_progress: Callable[[float], None]
) -> Profile:
    """`on_progress` receives the share done. The result is on the CPU."""

    def batches() -> Iterator[Tensor]:
        for number, reading in enumerate(model.read_all(data.images, batch_size), start=1):
            yield reading.neurons
            on_progress(min(1, number * batch_size / len(data)))

    return profile_of(batches(), model.layers, f"{model.network.name} gives NaN or infinity on {data.name}.")


def profile_of(batches: Iterator[Tensor], layers: Sequence[Layer], complaint: str) -> Profile:
    """From `[batch, neurons]` matrices, of which none is kept."""
    first = next(batches)
    low = high = origin = first[0]  # sums taken about a real value do not cancel
    totals, count = torch.zeros((2, len(origin)), dtype=torch.float64), 0
    for values in chain([first], batches):
        low, high, count = low.minimum(values.amin(0)), high.maximum(values.amax(0)), count + len(values)
        totals += torch.stack([(values - origin).sum(0), (values - origin).square().sum(0)]).cpu()
    if not (low.isfinite() & high.isfinite()).all():
        raise ModelError(f"{complaint} Check the model and its data.")
    mean, mean_square = totals / count
    return Profile.of(low.cpu(), high.cpu(), (mean_square - mean**2).clamp_min(0).sqrt().float(), layers)


def load_profile(model: Classifier, data: ImageSet, batch_size: int, on_progress: Callable[[float], None]) -> Profile:
    """The shipped or cached profile, computed first if it is missing or damaged."""
    path = home() / "profiles" / f"{_key(model, data, batch_size)}.safetensors"
    for candidate in (shipped_path(model, data), path):
        with contextlib.suppress(OSError, SafetensorError, TypeError):
            return Profile(**load(candidate.read_bytes()))
    profile = compute_profile(model, data, batch_size, on_progress)
    with contextlib.suppress(OSError):  # a read-only home only costs time
        save_profile(profile, path)
    return profile


def shipped_path(model: Classifier, data: ImageSet) -> Path:
    """Where a bundled model's profile would be. Shipping it spares the first campaign a pass over 60,000 images."""
    network = model.network
    weights = f"{network.name} {network.digest} {network.shape} {network.normalisation}"
    identity = f"{weights} {data.digest} {model.convention} {model.layers}"
    return ASSETS / "profiles" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.safetensors"


def _key(model: Classifier, data: ImageSet, batch_size: int) -> str:
    # Weights alone would miss a change in the model's code, such as its normalisation. A few readings do not.
    witness = model.read(to_device(data.images[:_WITNESSES], model.device)).neurons.cpu().numpy()
    # The batch size moves the bounds' last bits, and a campaign must not depend on who filled the cache.
    parts = f"{model.network.digest} {data.digest} {model.convention} {model.layers} {batch_size}".encode()
    return hashlib.sha256(parts + witness.tobytes()).hexdigest()[:32]


def save_profile(profile: Profile, path: Path) -> None:
    write_whole(path, save(vars(profile)))
