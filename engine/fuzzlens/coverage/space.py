"""The neurons that criteria are built on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fuzzlens.coverage.profile import Profile
from fuzzlens.records import Layer


@dataclass(frozen=True)
class NeuronSpace:
    """A model's neurons, and what is known of their usual values.

    Attributes:
        layers: in the order of their columns in a `[batch, neurons]` matrix.
        profile: each neuron's range on the profile data; None if there is no such data.
        sample: `sample(count, columns)` reads up to `count` profile images. It returns those columns of their
            neurons, `[count, columns]`, and their predicted classes, `[count]`.
    """

    layers: Sequence[Layer]
    profile: Profile | None
    device: torch.device
    sample: Callable[[int, slice], tuple[Tensor, Tensor]] | None = None

    @property
    def size(self) -> int:
        """The number of neurons in all the layers."""
        return sum(layer.width for layer in self.layers)

    def spread(self, values: Tensor) -> Tensor:
        """The standard deviation of each value's layer, within its own row. It passes no gradient.

        `values` and the result are `[batch, neurons]`. The result is never zero, so it is safe to divide by.
        """
        widths = [layer.width for layer in self.layers]
        deviations = []
        for layer_values in values.detach().split(widths, 1):
            centred = layer_values - layer_values.mean(1, keepdim=True)
            deviation = centred.square().mean(1, keepdim=True).sqrt()
            deviations.append(deviation.expand_as(layer_values))
        return torch.cat(deviations, 1).clamp_min(1e-6)
