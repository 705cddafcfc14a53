"""The few images on which a health check times the model, watches its neurons, and shows its answers."""

import time
from functools import cached_property

import numpy as np
import torch

from fuzzlens.coverage.profile import profile_of
from fuzzlens.data import labels
from fuzzlens.health.results import ShownImage
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.models.outputs import predicted_classes
from fuzzlens.models.pixels import to_bytes, to_device, to_host, to_unit

SHOWN = 12
"""How many of the sampled images a health check shows."""

_BATCHES = 2
_LEAST_IMAGES = 64


class Sample:
    """A few batches of the data, with every label among them if there is room, and what the model made of them.

    Attributes:
        images: uint8 `[N, H, W, C]`.
        truth: each image's class, or `LEFT_OUT` where it has none.
        predictions: the model's class for each image.
        speed: the images read in a second.
        dead: for each neuron, whether it never varied over these images.
        matches: each of the data's labels with its class. It is empty for unlabelled data.
        unmatched: the labels that match none of the model's `classes`.
        label_indices: for each image of the data, the position of its label in `matches`, or else 0.
    """

    def __init__(self, tested: ModelUnderTest) -> None:
        self.tested = tested
        self.classes = tested.classes(tested.data)
        self.matches = self._match_labels()
        self.unmatched = [word for word, number in self.matches.items() if number is None]

        self.leaves_out_all = set(self.matches.values()) == {labels.LEFT_OUT}

        self.label_indices = labels.label_words(tested.data)[1] if self.matches else np.zeros(len(tested.data), int)
        rows = _spread_over_labels(self.label_indices, max(_LEAST_IMAGES, _BATCHES * tested.batch_size))
        self._label_indices = self.label_indices[rows]
        self.images = tested.data.images[rows]
        self.truth = self.class_of_each_label[self._label_indices]

        model = tested.model
        start = time.perf_counter()
        readings = list(model.read_all(self.images, tested.batch_size))
        logits = torch.cat([reading.logits for reading in readings]).cpu()
        self.answers = predicted_classes(logits).numpy()  # for counting, in which NaN is never right
        self.predictions = logits.argmax(1).numpy()  # for showing, where each must be a class
        self.speed = len(rows) / (time.perf_counter() - start)
        complaint = f"{model.network.name} gives NaN or infinity on {tested.data.name}."
        self.dead: list[bool] = []
        if model.layers:
            self.dead = profile_of((reading.neurons for reading in readings), model.layers, complaint).dead.tolist()

    def _match_labels(self) -> dict[str, int | None]:
        data = self.tested.data
        if data.labels is None:
            return {}
        matches = labels.match(data, self.classes, self.tested.mapping)
        return {} if labels.is_one_stray_folder(data, matches) else matches

    @property
    def class_of_each_label(self) -> np.ndarray:
        if not self.matches:
            return np.array([labels.LEFT_OUT])
        return np.array([labels.LEFT_OUT if number is None else number for number in self.matches.values()])

    @cached_property
    def class_names(self) -> list[str]:
        data = self.tested.data
        labelled = data if self.unmatched or self.leaves_out_all else self.tested.labelled(data)
        return list(self.classes.titles or labelled.class_names or map(str, range(self.classes.count)))

    @property
    def has_class(self) -> np.ndarray:
        """Whether each image has a true class."""
        return self.truth != labels.LEFT_OUT

    def views(self) -> list[ShownImage]:
        """The first few images, in the model's size and colours."""
        model = self.tested.model
        pixels = to_unit(to_device(self.images[:SHOWN], model.device))
        images = to_host(to_bytes(model.resized(pixels)))
        names_by_number = {str(number): name for number, name in enumerate(self.tested.data.class_names)}
        label_names = [names_by_number.get(word, word) for word in self.matches]
        is_wrong = self.has_class & (self.answers != self.truth)
        return [
            ShownImage(
                image,
                label=label_names[self._label_indices[row]] if label_names else None,
                prediction=int(self.predictions[row]),
                wrong=bool(is_wrong[row]),
            )
            for row, image in enumerate(images)
        ]


def _spread_over_labels(label_indices: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows in a fixed random order, with each label's first ahead, so that no small folder is missed."""
    order = np.random.default_rng(0).permutation(len(label_indices))
    _, firsts = np.unique(label_indices[order], return_index=True)
    firsts = np.sort(firsts)
    return np.concatenate([order[firsts], np.delete(order, firsts)])[:count]
