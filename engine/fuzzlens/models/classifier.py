"""A network as the engine sees it: pixels in, logits and neurons out."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.data.stream import Stream
from fuzzlens.errors import ModelError, UnstableModelError, describe
from fuzzlens.models.devices import BatchLimit, full_precision, reduced_precision
from fuzzlens.models.fitting import fit_network
from fuzzlens.models.network import Network
from fuzzlens.models.neurons import NeuronReader
from fuzzlens.models.outputs import are_probabilities, class_scores
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.settings.model_and_data import Normalisation
from fuzzlens.text import join_truncated

LUMA = (0.299, 0.587, 0.114)
_LEAST_TIE = 1e-3
_TRIAL_IMAGES = 16


@dataclass(frozen=True)
class Reading:
    logits: Tensor  # [batch, classes]
    neurons: Tensor  # [batch, neurons]
    parents: Tensor | None = None  # the neurons of the images that these were made from

    @property
    def finite(self) -> Tensor:
        return (self.logits.sum(1) + self.neurons.sum(1)).isfinite()


class Classifier:
    """Owns evaluation mode, input conversion and the meaning of the output, all settled by trial passes.

    Args:
        sample: a few uint8 `[N, H, W, C]` images of the kind that will be read.
        convention: `weighted`, `deepxplore` or `fuzzgan`; None for a model whose neurons are not needed.
        only_layers: names, beginnings or patterns of the layers to read. By default, all.

    Attributes:
        tie: two logits closer than this could swap places at another batch size.
        wobble: how far the logits moved with the batch size, as a share of their size.
    """

    def __init__(
        self,
        network: Network,
        sample: np.ndarray | Stream,
        device: torch.device,
        convention: str | None,
        only_layers: Sequence[str] = (),
    ) -> None:
        self.network, self.device = fit_network(network, sample.shape[1:]), device  # type: ignore[arg-type]
        self._module = network.module.eval().requires_grad_(False).float().to(device)
        self._statistics = _to_statistics(network.normalisation, device)
        self.batch_limit = BatchLimit(network.name)
        self.convention = convention or "weighted"
        self._reader = NeuronReader(self._module, self.convention)
        count = _TRIAL_IMAGES if math.prod(self.network.shape or sample.shape[1:]) < 2**15 else 4
        trial = to_device(np.resize(sample[:count], (count, *sample.shape[1:])), device)
        self._use_layout(torch.contiguous_format)
        logits, alone = self._try(trial)
        if device.type == "cpu" and self._takes_channels_last(trial, logits):
            logits, alone = self._try(trial)
        self.classes, self.all_layers = logits.shape[1], self._reader.layers
        self.layers = self._reader.keep_only(only_layers)
        self.tie = self._measure_tie(logits[: len(alone)], alone)
        if convention and not self.layers:
            raise ModelError(f"{network.name} has no convolution or linear module to read. Try layers 'deepxplore'.")
        if network.classes and len(network.classes) != self.classes:
            raise ModelError(
                f"There are {len(network.classes)} class names ({join_truncated(list(network.classes), 3)}), "
                f"and {network.name} "
                f"has {self.classes} classes. Give one name for each output, in order, and nothing else."
            )

    @torch.no_grad()
    def _try(self, trial: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the images together, and of the first few alone."""
        try:
            self._gives_probabilities = are_probabilities(self._scores(to_unit(trial)))
            alone = [self.logits(to_unit(image)) for image in trial[: max(2, len(trial) // 4)].split(1)]
            return self._read(trial).logits, torch.cat(alone)
        except ModelError:
            raise
        except Exception as error:
            size = "×".join(map(str, self.network.shape or trial.shape[1:]))
            raise ModelError(
                f"{self.network.name} cannot read {size} images (channels×height×width): {describe(error)}. "
                "Give the size that it was trained on (--size)."
            ) from error

    @torch.no_grad()
    def _takes_channels_last(self, trial: Tensor, expected: Tensor) -> bool:
        """Adopt the layout in which a CPU convolves and pools fastest, unless a `view` in the model forbids it."""
        if self.network.channels is None:
            return False
        with suppress(Exception):
            self._use_layout(torch.channels_last)
            logits = self.logits(to_unit(trial[:2]))
            if (logits - expected[:2]).abs().max() <= 1e-4 * max(1, expected.abs().max().item()):
                return True
        self._use_layout(torch.contiguous_format)
        return False

    def _use_layout(self, layout: torch.memory_format) -> None:
        self._layout = layout
        for part in self._module.modules():
            if isinstance(part, nn.Conv2d) and isinstance(part.weight, nn.Parameter):
                part.weight.data = part.weight.data.clone(memory_format=layout)

    def logits(self, pixels: Tensor) -> Tensor:
        """`[batch, classes]` for `[batch, C, H, W]` floats in [0, 1]. Differentiable."""
        return self._to_logits(self._scores(pixels))

    def read(self, images: Tensor, precision: str = "float32") -> Reading:
        """One pass over uint8 `[batch, C, H, W]` images."""
        with reduced_precision(self.device, precision):
            reading = self._read(images)
        if self._reader.layers != self.layers:
            raise ModelError(
                f"{self.network.name} runs different layers for different images, so its neurons cannot be compared. "
                "Make its forward pass take one path."
            )
        return reading

    @torch.no_grad()
    def answer(self, images: Tensor) -> Tensor:
        """The logits of uint8 images, with no neurons read."""
        return self.batch_limit.run_in_parts(lambda part: (self.logits(to_unit(part)),), images)[0]

    def predict(self, images: Tensor) -> Tensor:
        """The class of each uint8 image."""
        return self.answer(images).argmax(1)

    def read_all(self, images: np.ndarray | Stream, batch_size: int) -> Iterator[Reading]:
        """Readings of uint8 `[N, H, W, C]` images, a batch at a time, the short last one included."""
        for start in range(0, len(images), batch_size):
            yield self.read(to_device(images[start : start + batch_size], self.device))

    def incoming_weights(self) -> Tensor:
        """Each neuron's mean incoming weight, `[neurons]`; zero where no weighted module of its width feeds it."""
        means = []
        for layer, module in zip(self.layers, self._reader.feeders, strict=True):
            weight = None if getattr(module, "transposed", False) else getattr(module, "weight", None)
            fits = weight is not None and len(weight) == layer.width
            means.append(weight.flatten(1).mean(1) if weight is not None and fits else torch.zeros(layer.width))
        return torch.cat([each.to(self.device) for each in means])

    def loss_gradient(self, pixels: Tensor, labels: Tensor) -> Tensor:
        """The gradient of each image's cross-entropy with respect to its pixels."""
        return self.batch_limit.run_in_parts(self._loss_gradient, pixels, labels)[0]

    def _loss_gradient(self, pixels: Tensor, labels: Tensor) -> tuple[Tensor]:
        with torch.enable_grad(), full_precision(self.device):
            pixels = pixels.detach().requires_grad_()
            loss = F.cross_entropy(self.logits(pixels.clone()), labels, reduction="sum")
            return (torch.autograd.grad(loss, pixels)[0].contiguous(),)

    def require_gradient(self, images: Tensor, user: str) -> None:
        try:
            self.loss_gradient(to_unit(images[:2]), torch.zeros_like(images[:2, 0, 0, 0], dtype=torch.long))
        except RuntimeError as error:
            raise ModelError(
                f"{user} needs gradients, and {self.network.name} gives none ({describe(error)}). "
                "Make its forward pass differentiable, or use the adaptive strategy with pixel and geometric mutators."
            ) from error

    def probe(self, pixels: Tensor) -> Reading:
        """Like `read`, but on floats in [0, 1], and differentiable."""
        return self._probe(pixels.clone(memory_format=torch.contiguous_format))

    def _probe(self, pixels: Tensor) -> Reading:
        """The model may overwrite `pixels`."""
        pixels = self._fit(pixels)
        with self._reader.listening(len(pixels)), full_precision(self.device):
            output = self._module(pixels)
        logits = self._to_logits(class_scores(output, len(pixels), self.network.name))
        return Reading(logits, self._reader.finish(logits))

    @torch.no_grad()
    def _read(self, images: Tensor) -> Reading:
        def read_part(part: Tensor) -> tuple[Tensor, Tensor]:
            reading = self._probe(to_unit(part))
            return reading.logits, reading.neurons

        return Reading(*self.batch_limit.run_in_parts(read_part, images))

    def _scores(self, pixels: Tensor) -> Tensor:
        with full_precision(self.device):
            return class_scores(self._module(self._fit(pixels)), len(pixels), self.network.name)

    def resized(self, pixels: Tensor) -> Tensor:
        """The pixels in the network's own size and colours."""
        if self.network.shape is None or pixels.shape[1:] == self.network.shape:
            return pixels
        channels, *size = self.network.shape
        if pixels.shape[1] != channels:
            pixels = grey(pixels).expand(-1, channels, -1, -1)
        return F.interpolate(pixels, size, mode="bilinear", antialias=True)

    def _fit(self, pixels: Tensor) -> Tensor:
        pixels = self.resized(pixels)
        if self._statistics is not None:
            mean, std = self._statistics if pixels.shape[1] == 3 else self._statistics.mean(1, keepdim=True)
            pixels = (pixels - mean).div_(std)
        return pixels.to(memory_format=self._layout)

    def _to_logits(self, scores: Tensor) -> Tensor:
        if scores.shape[1] == 1:
            scores = torch.cat([1 - scores if self._gives_probabilities else torch.zeros_like(scores), scores], 1)
        return scores.clamp_min(1e-30).log() if self._gives_probabilities else scores

    def _measure_tie(self, together: Tensor, alone: Tensor) -> float:
        if not together.isfinite().all():
            raise ModelError(f"{self.network.name} returns NaN or infinity on ordinary images. Check its weights.")
        noise, scale = (together - alone).abs().max().item(), together.abs().max().item()
        if not noise <= 0.01 * max(scale, 1):
            raise UnstableModelError(
                f"{self.network.name} answers differently when the same image is read again (logits move by "
                f"{noise:.2g}), so its failures could not be reproduced. Turn off dropout and batch statistics "
                "in evaluation mode."
            )
        self.batch_noise = noise / max(scale, 1)
        return max(_LEAST_TIE, 1e-5 * scale, 10 * noise)


def _to_statistics(normalisation: Normalisation | None, device: torch.device) -> Tensor | None:
    """Mean and standard deviation as `[2, 3, 1, 1]`."""
    if normalisation is None:
        return None
    return torch.tensor([np.resize(part, 3).tolist() for part in normalisation], device=device).float().view(2, 3, 1, 1)


def grey(pixels: Tensor) -> Tensor:
    """`[batch, 1, H, W]` luma of grey or RGB pixels."""
    if pixels.shape[1] == 1:
        return pixels
    return (pixels * pixels.new_tensor(LUMA).view(1, 3, 1, 1)).sum(1, keepdim=True)
