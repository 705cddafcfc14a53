"""One pass of a batch through a network: from pixels to logits, and to neurons where they are wanted."""

import copy
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fuzzlens.models import pooling
from fuzzlens.models.devices import full_precision, padded_size, without_cudnn
from fuzzlens.models.endings import ActivationLog, Ending
from fuzzlens.models.network import Network
from fuzzlens.models.neurons import NeuronReader
from fuzzlens.models.output_choice import class_scores
from fuzzlens.models.outputs import OutputKind
from fuzzlens.models.preprocessing import Preprocessor


@dataclass(frozen=True)
class Reading:
    """What a model made of a batch of images."""

    logits: Tensor  # [batch, classes]
    neurons: Tensor  # [batch, neurons]
    parents: Tensor | None = None  # the neurons of the images that these were made from

    def first(self, count: int) -> "Reading":
        """The reading of the first `count` images."""
        return Reading(self.logits[:count], self.neurons[:count])

    def detached(self) -> "Reading":
        """The same logits and neurons, which pass no gradient."""
        return Reading(self.logits.detach(), self.neurons.detach())

    @property
    def features(self) -> Tensor:
        """The neurons or, for a model that has none, the logits."""
        return self.neurons if self.neurons.shape[1] else self.logits

    @property
    def finite(self) -> Tensor:
        """Whether each image's reading is free of NaN and infinity."""
        return (self.logits.sum(1) + self.neurons.sum(1)).isfinite()


class ForwardPass:
    """A network, frozen in evaluation mode on a device, between its preprocessing and the meaning of its output.

    Its methods take `[batch, C, H, W]` floats in [0, 1], which the model may overwrite, and are differentiable.
    `trials.run_trials` chooses its memory layout, which of its outputs is taken, and the kind of that.

    Attributes:
        ending: the last sigmoid or softmax, if the logits are read from behind one.
        reads_alone: whether each image has a pass of its own, since the others in a batch would change its answer.
        pads_batches: whether the module is given only a few sizes of batch, since a GPU prepares anew for each.
    """

    def __init__(self, network: Network, device: torch.device) -> None:
        self.network = network
        self.device = device
        self.module = network.module.eval().requires_grad_(False).float().to(device)
        self.preprocessor = Preprocessor(network, device)
        self.output_key: str | None = None
        self.output_kind = OutputKind.LOGITS
        self.ending: Ending | None = None
        self.reads_alone = False
        self.pads_batches = False
        self._pools_quickly = device.type == "cpu" and pooling.may_gain(self.module)
        self.use_layout(torch.contiguous_format)

    def use_layout(self, layout: torch.memory_format) -> None:
        """Keep the inputs and the convolutions' weights in this memory layout."""
        self.preprocessor.layout = layout
        for part in self.module.modules():
            if isinstance(part, nn.Conv2d) and isinstance(part.weight, nn.Parameter):
                part.weight.data = part.weight.data.clone(memory_format=layout)

    def fed_as(self, network: Network) -> "ForwardPass":
        """The same module and output, behind another network's preprocessing."""
        other = copy.copy(self)
        other.network = network
        other.preprocessor = Preprocessor(network, self.device)
        other.preprocessor.layout = self.preprocessor.layout
        return other

    def output(self, pixels: Tensor) -> Any:
        """Whatever the module returns."""
        return self._run(self.preprocessor(pixels))

    def _run(self, inputs: Tensor) -> Any:
        avoids_cudnn = torch.is_grad_enabled() and self.network.is_recurrent
        with full_precision(self.device), without_cudnn() if avoids_cudnn else nullcontext():
            return self.module(inputs)

    def scores(self, pixels: Tensor) -> Tensor:
        """The model's own `[batch, outputs]` scores, of whichever kind they are."""
        return self._scores_of(self.preprocessor(pixels))

    def _scores_of(self, inputs: Tensor) -> Tensor:
        return class_scores(self._run(inputs), len(inputs), self.network.name, self.output_key).to(inputs.device)

    def logits(self, pixels: Tensor) -> Tensor:
        if self.reads_alone and len(pixels) > 1:
            return torch.cat([self.logits(image.clone()) for image in pixels.split(1)])
        return self._logits_of(self.preprocessor(self._padded(pixels)))[: len(pixels)]

    def _logits_of(self, inputs: Tensor, listening: AbstractContextManager[None] | None = None) -> Tensor:
        log = ActivationLog() if self.ending else None
        is_quick = self._pools_quickly and not torch.is_grad_enabled()
        # The pooling is outermost, so that whoever listens for neurons still hears the model's own call.
        with pooling.QuickPooling() if is_quick else nullcontext(), listening or nullcontext(), log or nullcontext():
            scores = self._scores_of(inputs)
        return self.ending.logits(log, scores) if self.ending and log else self.output_kind.to_logits(scores)

    def read(self, pixels: Tensor, reader: NeuronReader) -> Reading:
        """The logits, and the neurons that `reader` collects on the way."""
        if self.reads_alone and len(pixels) > 1:
            readings = [self.read(image.clone(), reader) for image in pixels.split(1)]
            return Reading(torch.cat([one.logits for one in readings]), torch.cat([one.neurons for one in readings]))
        inputs = self.preprocessor(self._padded(pixels))
        logits = self._logits_of(inputs, reader.listening(len(inputs)))
        return Reading(logits, reader.finish(logits)).first(len(pixels))

    def _padded(self, pixels: Tensor) -> Tensor:
        """The pixels, with as many black images after them as `pads_batches` asks for."""
        missing = padded_size(len(pixels)) - len(pixels)
        if not self.pads_batches or missing == 0:
            return pixels
        return torch.cat([pixels, pixels.new_zeros((missing, *pixels.shape[1:]))])
