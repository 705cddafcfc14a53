"""The one way from a model's name, or a caller's module, to a classifier that is ready to read images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from fuzzlens.data import ImageSet
from fuzzlens.data.stream import Stream
from fuzzlens.models.classifier import Classifier
from fuzzlens.models.fitting import fit_network, frame_for
from fuzzlens.models.network import Network
from fuzzlens.models.sources import adapt, load_network
from fuzzlens.settings import CampaignSettings


@dataclass(frozen=True)
class ModelSpec:
    """Which model to load, and which of its neurons to read.

    Attributes:
        source: its name, as on the command line.
        options: the settings that adapt it, such as `weights`, `classes`, `size` and `normalise`.
        in_memory: a network from a Python caller, which is used in place of `source`.
        convention: what counts as a neuron; None for a model whose neurons are not needed.
        only_layers: names, beginnings or patterns of the layers to read. By default, all.
    """

    source: str
    options: Mapping[str, Any] = field(default_factory=dict)
    in_memory: Network | None = None
    convention: str | None = None
    only_layers: Sequence[str] = ()

    @classmethod
    def of_model(cls, settings: CampaignSettings, in_memory: Network | None = None) -> "ModelSpec":
        """A campaign's model under test."""
        return cls(settings.model, settings.model_and_data, in_memory, settings.layers, settings.only_layers)

    @classmethod
    def of_referee(cls, settings: CampaignSettings, in_memory: Network | None = None) -> "ModelSpec | None":
        """A campaign's referee, or None if it has none."""
        if settings.referee_source is None:
            return None
        return cls(settings.referee_source, {"weights": settings.referee_weights}, in_memory)

    def load_network(self) -> Network:
        """The module with its weights and preprocessing, before it has seen any image."""
        if self.in_memory:
            return adapt(self.in_memory, self.options)
        return load_network(self.source, self.options)

    def open(self, sample: np.ndarray | Stream, device: torch.device) -> Classifier:
        """The classifier, for images like those of `sample`, which is uint8 `[N, H, W, C]`."""
        return Classifier(self.load_network(), sample, device, self.convention, self.only_layers)

    def open_with_data(self, data: ImageSet, device: torch.device) -> tuple[Classifier, ImageSet]:
        """The classifier, and `data` with its image files resized and cropped as that model expects them."""
        network = fit_network(self.load_network(), data.shape)
        framed = frame_for(network, data)
        return Classifier(network, framed.images, device, self.convention, self.only_layers), framed
