"""A network as the engine sees it: pixels in, logits and neurons out."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fuzzlens.data.class_names import fit_to_count
from fuzzlens.data.image_set import Stream
from fuzzlens.errors import ModelError, describe
from fuzzlens.messages import Fix
from fuzzlens.models import account
from fuzzlens.models.devices import (
    BatchLimit,
    answering_batch_size,
    default_batch_size,
    precision_for,
    reduced_precision,
)
from fuzzlens.models.forward import ForwardPass, Reading
from fuzzlens.models.gradients import LossGradient
from fuzzlens.models.network import Network
from fuzzlens.models.neurons import LayerOutput, NeuronReader
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.models.quick_answers import QuickAnswers
from fuzzlens.models.trials import fit_network, run_trials
from fuzzlens.records import Fact
from fuzzlens.text import join_truncated, plural

_IMAGES_FOR_ROUNDING = 4
_MOST_ROUNDING = 0.1  # of the logits' spread


class Classifier:
    """A network that has passed its trials and is ready to read images. `ModelSpec` makes one from settings.

    In its methods, `images` are uint8 and `pixels` are floats in [0, 1], both `[batch, C, H, W]` on its device.

    Args:
        sample: a few uint8 `[N, H, W, C]` images of the kind that will be read.
        convention: `weighted`, `deepxplore` or `fuzzgan`; None for a model whose neurons are not needed.
        only_layers: names, beginnings or patterns of the layers to read. By default, all.
        precision: the setting by which `predict` and `rough_answer` may read faster.

    Attributes:
        classes: how many classes it tells apart.
        layers: the layers whose neurons are read, out of `all_layers`. A black box has none.
        facts: the account of its weights, preprocessing, output and layers.
        tie: two logits closer than this could swap places at another batch size.
        batch_noise: how far the logits moved with the batch size, as a share of their size.
    """

    def __init__(
        self,
        network: Network,
        sample: np.ndarray | Stream,
        device: torch.device,
        convention: str | None,
        only_layers: Sequence[str] = (),
        precision: str = "float32",
    ) -> None:
        _, height, width, channels = sample.shape
        self.network = fit_network(network, (height, width, channels))
        self.device = device
        self.convention = convention or "weighted"
        self.batch_limit = BatchLimit(network.name)
        self._forward = ForwardPass(self.network, device)
        # A black box has no weighted module to listen to, and the functions that it happens to call are not layers.
        listens_to = "weighted" if network.black_box else self.convention
        self._reader = NeuronReader(self._forward.module, listens_to, first_rules=network.follows_first_rules)
        self._gradient = LossGradient(self._forward, self.batch_limit)
        self.precision_setting = "float32" if network.black_box else precision
        self._first_images = sample[:_IMAGES_FOR_ROUNDING]
        self.quick_answers = QuickAnswers(self.answer, device, self.precision_setting)

        trial = run_trials(self._forward, self._reader, self._read_in_parts, sample)
        self._forward.pads_batches = device.type != "cpu" and not network.black_box
        self.classes = trial.classes
        self.tie = trial.tie
        self.batch_noise = trial.batch_noise
        self.all_layers = self._reader.layers
        if only_layers and not self.all_layers:
            raise ModelError(self.why_no_neurons, Fix("leave out the choice of layers", "only_layers"))
        self.layers = self._reader.keep_only(only_layers)

        # Whoever opens this network again, on other images, then reads its output in the same way.
        self.network = replace(
            self.network,
            classes=fit_to_count(network.classes, self.classes),
            output=trial.output.key or None,
            output_kind=trial.scores.kind.value,
        )
        self._require_a_name_for_each_class()

        self.facts = [
            Fact("Model", f"{network.name}, with {plural(self.classes, 'class')}."),
            *network.facts,
            *account.describe_input(self.network, sample),
            *account.describe_output(self.network, trial),
        ]
        if convention and not self.layers:
            self.facts.append(Fact("Layers", self.why_no_neurons))
        elif convention:
            module = self.network.module
            self.facts += account.describe_layers(
                module, convention, self.layers, self.all_layers, self._reader.measured
            )

    def _require_a_name_for_each_class(self) -> None:
        names = self.network.classes
        if names and len(names) != self.classes:
            raise ModelError(
                f"There are {len(names)} class names ({join_truncated(list(names), 3)}), and {self.network.name} has "
                f"{self.classes} classes. Give one name for each output, in order, and nothing else."
            )

    @property
    def output_settings(self) -> dict[str, str]:
        """The settings with which the model's output is read as it is now, whatever a later trial would find."""
        settings = {"output": self.network.output, "output_kind": self.network.output_kind}
        return {key: value for key, value in settings.items() if value}

    # Answers

    def resized(self, pixels: Tensor) -> Tensor:
        """The pixels in the network's own size and colours."""
        return self._forward.preprocessor.resized(pixels)

    def logits(self, pixels: Tensor) -> Tensor:
        """The `[batch, classes]` logits, which are differentiable."""
        return self._forward.logits(pixels)

    @torch.no_grad()
    def answer(self, images: Tensor) -> Tensor:
        """The `[batch, classes]` logits, with no neurons read."""
        (logits,) = self.batch_limit.run_in_parts(lambda part: (self.logits(to_unit(part)),), images)
        return logits

    @cached_property
    def rough_precision(self) -> str:
        """For work whose result the precision shapes. Auto takes a reduced one only if that hardly moves the logits."""
        precision = precision_for(self.network.module, self.device, self.precision_setting)
        if precision == "float32" or self.precision_setting != "auto":
            return precision
        images = to_device(self._first_images, self.device)
        exact = self.answer(images)
        with suppress(Exception), reduced_precision(self.device, precision):  # a model may refuse it in any way
            if (self.answer(images).float() - exact).std() < _MOST_ROUNDING * exact.std():
                return precision
        return "float32"

    def rough_answer(self, images: Tensor) -> Tensor:
        """Logits in `rough_precision`, for a search whose suggestions are then confirmed."""
        with reduced_precision(self.device, self.rough_precision):
            return self.answer(images).float()

    def fed_as(self, network: Network, sample: np.ndarray) -> "Classifier":
        """This model behind another preprocessing, for its answers alone. Raises `ModelError` if it refuses."""
        other = copy.copy(self)
        other.network = network
        other.rough_precision = self.rough_precision
        other._forward = self._forward.fed_as(network)
        other.quick_answers = QuickAnswers(other.answer, self.device, self.precision_setting)
        try:
            logits = other.answer(to_device(sample, self.device))
        except Exception as error:
            raise ModelError(f"{network.name} cannot be fed in that way ({describe(error)}).") from error
        if logits.shape[1] != self.classes or not logits.isfinite().all():
            raise ModelError(f"{network.name} gives no scores of its classes when it is fed in that way.")
        return other

    def predict(self, images: Tensor, batch_size: int | None = None) -> Tensor:
        """The class of each image, as `predicted_classes` gives it. It stays on the device."""
        return self.quick_answers.classes(images, batch_size or max(1, len(images)))

    def batch_size_for(self, image_shape: tuple[int, ...]) -> int:
        """A batch size that suits the images both as they are stored and as the model resizes them."""
        return min(default_batch_size(shape, self.device) for shape in (image_shape, self.network.shape) if shape)

    def answering_batch_size(self, image_shape: tuple[int, ...]) -> int:
        """Like `batch_size_for`, where only `predict` is called."""
        return min(answering_batch_size(shape, self.device) for shape in (image_shape, self.network.shape) if shape)

    # Neurons

    @property
    def why_no_neurons(self) -> str:
        """The reason why `layers` is empty, if it is."""
        network = self.network
        if network.black_box:
            return f"{network.name} is {network.black_box.kind}, so it has no neurons that can be read."
        return (
            f"{network.name} has no convolution or linear module to read as neurons. Layers 'deepxplore' may find some."
        )

    def require_neurons(self, user: str, *otherwise: Fix) -> None:
        """Raise a `ModelError` that says `user` needs neurons, if the model has none."""
        if not self.layers:
            fixes = otherwise or [Fix("use a scorecard, or the survey or adaptive strategy")]
            raise ModelError(
                f"{user} needs neurons. {self.why_no_neurons}", Fix("give a plain torch.nn.Module"), *fixes
            )

    def read(self, images: Tensor, precision: str = "float32") -> Reading:
        """The logits and the neurons, from one pass."""
        with reduced_precision(self.device, precision):
            reading = self._read_in_parts(images)
        if self._reader.layers != self.layers:
            raise ModelError(
                f"{self.network.name} runs different layers for different images, so its neurons cannot be compared. "
                "Make its forward pass take one path."
            )
        return reading

    @torch.no_grad()
    def _read_in_parts(self, images: Tensor) -> Reading:
        def read_part(part: Tensor) -> tuple[Tensor, Tensor]:
            reading = self._forward.read(to_unit(part), self._reader)
            return reading.logits, reading.neurons

        logits, neurons = self.batch_limit.run_in_parts(read_part, images)
        return Reading(logits, neurons)

    def read_all(self, images: np.ndarray | Stream, batch_size: int) -> Iterator[Reading]:
        """Readings of stored `[N, H, W, C]` images, a batch at a time, the short last one included."""
        for start in range(0, len(images), batch_size):
            yield self.read(to_device(images[start : start + batch_size], self.device))

    def probe(self, pixels: Tensor, tap: Callable[[LayerOutput], None] | None = None) -> Reading:
        """The logits and the neurons, which are differentiable. `tap` sees each layer's output, and may change it."""
        copy = pixels.clone(memory_format=torch.contiguous_format)  # the model may overwrite its input
        self._reader.tap = tap
        try:
            return self._forward.read(copy, self._reader)
        finally:
            self._reader.tap = None

    def incoming_weights(self) -> Tensor:
        """Each neuron's mean incoming weight, `[neurons]`; zero where no weighted module of its width feeds it."""
        return self._reader.incoming_weights(self.device)

    # Gradients

    def loss_gradient(self, pixels: Tensor, labels: Tensor) -> Tensor:
        """The direction in which each image's cross-entropy rises, in its pixels."""
        return self._gradient(pixels, labels)

    def require_gradient(self, images: Tensor, user: str) -> None:
        """Raise a `ModelError` that says `user` needs gradients, if the model gives none."""
        self._gradient.require(images, user)
