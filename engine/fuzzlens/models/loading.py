"""The one way from a model's name, or a caller's module, to a classifier that is ready to read images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from fuzzlens.data import ImageSet
from fuzzlens.data.image_set import Stream
from fuzzlens.models.adapting import adapt, read_checkpoint
from fuzzlens.models.classifier import Classifier
from fuzzlens.models.network import Network
from fuzzlens.models.sources import load_network
from fuzzlens.models.trials import fit_network, frame_for
from fuzzlens.records import Setup
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.settings.model_options import FIRST_RULES, OF_REFEREE, split_weights

# What a referee or a peer shares with the model under test, if it has the same source. It is given images that were
# cropped for that model already.
_INHERITED = ("size", "normalise", "channels", "interpolation", "output", "output_kind")


@dataclass(frozen=True)
class ModelSpec:
    """Which model to load, and which of its neurons to read.

    Attributes:
        source: its name, as on the command line.
        options: the settings that adapt it, such as `weights`, `classes`, `size` and `normalise`.
        in_memory: a network from a Python caller, which is used in place of `source`.
        convention: what counts as a neuron; None for a model whose neurons are not needed.
        only_layers: names, beginnings or patterns of the layers to read. By default, all.
        precision: the setting by which its classes may be read faster.
        is_beside: whether it is a referee or a peer.
        inherited: the settings of the model under test that apply unless `options` or the checkpoint say otherwise.
    """

    source: str
    options: Mapping[str, Any] = field(default_factory=dict)
    in_memory: Network | None = None
    convention: str | None = None
    only_layers: Sequence[str] = ()
    inherited: Mapping[str, Any] = field(default_factory=dict)
    is_beside: bool = False
    precision: str = "float32"

    @classmethod
    def of_model(cls, settings: OneModelSettings, in_memory: Network | None, convention: str | None) -> "ModelSpec":
        """A run's model under test."""
        options = settings.model_and_data
        return cls(settings.model, options, in_memory, convention, settings.only_layers, precision=settings.precision)

    @classmethod
    def of_referee(cls, settings: OneModelSettings, in_memory: Network | None = None) -> "ModelSpec | None":
        """A run's referee, or None if it has none, or one that is learnt and so is no model to load."""
        if settings.referee_source is None or settings.learns_referee:
            return None
        options = {key.removeprefix("referee_"): getattr(settings, key) for key in OF_REFEREE}
        return cls.beside_model(settings, settings.referee_source, in_memory, options)

    @classmethod
    def beside_model(
        cls,
        settings: OneModelSettings,
        source: str,
        in_memory: Network | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> "ModelSpec":
        """A model that works beside a run's own, as a peer does."""
        architecture, _ = split_weights(source)
        tested_architecture, _ = split_weights(settings.model)
        inherited = {}
        if architecture == tested_architecture and settings.loading_rules != FIRST_RULES:
            inherited = {key: getattr(settings, key) for key in _INHERITED}
        options = {**(options or {}), "loading_rules": settings.loading_rules}
        return cls(source, options, in_memory, inherited=inherited, is_beside=True)

    def as_read_in(self, setup: Setup, role: str) -> "ModelSpec":
        """The same model, with its output read as a stored run read that of its `model` or its `referee`."""
        return replace(self, options={**self.options, **setup.outputs.get(role, {})})

    def load_network(self) -> Network:
        """The module with its weights and preprocessing, before it has seen any image."""
        if self.in_memory:
            network = adapt(self.in_memory, read_checkpoint(self.options), self.options, self.inherited)
        else:
            network = load_network(self.source, self.options, self.inherited)
        return replace(network, is_beside=True) if self.is_beside else network

    def open(self, sample: np.ndarray | Stream, device: torch.device) -> Classifier:
        """The classifier, for images like those of `sample`, which is uint8 `[N, H, W, C]`."""
        return Classifier(self.load_network(), sample, device, self.convention, self.only_layers, self.precision)

    def open_like(self, model: Classifier, data: ImageSet) -> tuple[Classifier, ImageSet]:
        """Like `open_with_data`, for a network that differs from `model`'s in its preprocessing. It needs no trials."""
        network = fit_network(self.load_network(), data.shape)
        framed = frame_for(network, data)
        return model.fed_as(network, framed.images[:2]), framed

    def open_with_data(self, data: ImageSet, device: torch.device) -> tuple[Classifier, ImageSet]:
        """The classifier, and `data` with its image files resized and cropped as that model expects them."""
        network = fit_network(self.load_network(), data.shape)
        if data.has_tags:
            network = replace(network, sign_of_tags=f"{network.name} is to read images that have several labels each")
        framed = frame_for(network, data)
        return Classifier(network, framed.images, device, self.convention, self.only_layers, self.precision), framed
