"""The clean accuracy of a sample and, when it is low, a search for the cause among the usual mistakes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from fuzzlens.data import labels
from fuzzlens.errors import ModelError
from fuzzlens.health.sample import Sample
from fuzzlens.models import Network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device
from fuzzlens.records import Check
from fuzzlens.settings.model_options import MAX_SIDE, NORMALISATIONS
from fuzzlens.text import plural

_NAME = "Clean accuracy"
_GOOD = 0.9  # below this, causes are looked for
_LOW = 0.6  # below this, there is a warning even if none is found
_CLEAR_GAIN = 0.1
_CLEAR_GAIN_BY_RELABELLING = 0.2  # more, since the new order is chosen to suit the very sample that it is scored on
_LEAST_IMAGES_TRIED = 32
_LEAST_IMAGES_PER_LABEL = 3  # a label with fewer would trivially agree with itself

Correction = dict[str, str]
"""Settings that would raise the accuracy. Empty if there are none."""


@dataclass(frozen=True)
class _Alternative:
    """Another way to feed the model: these `images`, with the settings in `fix`."""

    explanation: str  # the start of a sentence that ends with its accuracy
    images: np.ndarray
    fix: Correction


def check_accuracy(sample: Sample) -> tuple[Check, Correction]:
    """The line about clean accuracy, and the settings that would raise it."""
    tested = sample.tested
    if sample.unmatched:
        message = labels.unmatched_message(tested.data, sample.unmatched, sample.classes, tested.model.network.name)
        fix = {"first_label": "1"} if labels.looks_counted_from_one(tested.data, sample.classes) else {}
        return Check(_NAME, "fault", "Labels unmatched", message), fix
    if sample.leaves_out_all:
        detail = f"The mapping leaves out every image of {tested.data.name}. Map at least one label to a class."
        return Check(_NAME, "fault", "All left out", detail), {}
    accuracy = sample.accuracy_of(sample.answers)
    if accuracy is None:
        detail = "There are no labels, so the model's own answer for each image stands in. Look that it is right."
        return Check(_NAME, "warning", "No labels", detail), {}

    value = f"{accuracy:.1%}"
    detail = f"On {plural(int(sample.has_class.sum()), 'unchanged image')}."
    found = _find_cause(sample, accuracy)
    if found is None:
        return Check(_NAME, "good", value, detail), {}
    cause, fix = found
    return Check(_NAME, "warning", value, f"{detail} {cause}"), fix


def _find_cause(sample: Sample, accuracy: float) -> tuple[str, Correction] | None:
    """The one change that helps most, if it clearly does. None if the accuracy needs no explaining."""
    if accuracy >= _GOOD:
        return None
    relabelled = _accuracy_if_relabelled(sample)
    if relabelled > max(_LOW, accuracy + _CLEAR_GAIN_BY_RELABELLING):
        return f"The label order is likely wrong: with each label mapped anew it would be {relabelled:.0%}.", {}

    count = max(_LEAST_IMAGES_TRIED, sample.tested.batch_size // 2)
    alternatives = list(_alternatives(sample.tested.model.network, sample.images[:count]))
    accuracies = [_accuracy_with(alternative, sample) for alternative in alternatives]
    best_accuracy = max(accuracies)
    as_it_is = sample.accuracy_of(sample.answers[:count]) or 0
    if best_accuracy > as_it_is + _CLEAR_GAIN:
        best = alternatives[accuracies.index(best_accuracy)]
        return f"{best.explanation} it is about {best_accuracy:.0%}.", best.fix

    if accuracy < _LOW:
        return "No other normalisation or label order explains it. Check the weights and the image size.", {}
    return None


def _accuracy_if_relabelled(sample: Sample) -> float:
    """The accuracy if each label meant the class that the model mostly takes it for; 0 if two would share one."""
    groups = sample.groups(least_sampled=_LEAST_IMAGES_PER_LABEL)
    classes = {group.mostly for group in groups}
    if len(groups) < 2 or len(classes) < len(groups):
        return 0
    return float(np.mean([group.share for group in groups]))


def _alternatives(network: Network, images: np.ndarray) -> Iterator[_Alternative]:
    """The usual mistakes in preprocessing, each put right, for uint8 `[N, H, W, C]` images."""
    _, height, width, channels = images.shape
    is_grey = channels == 1

    current = network.normalisation or NORMALISATIONS["none"]
    for name, normalisation in NORMALISATIONS.items():
        suits_the_images = name != "mnist" or is_grey
        if suits_the_images and normalisation != current:
            yield _Alternative(f"The normalisation is likely wrong: with {name!r}", images, {"normalise": name})

    is_resized = network.shape is not None and network.shape[1:] != (height, width)
    if is_resized and max(height, width) <= MAX_SIDE:
        yield _Alternative("The size is likely wrong: at the images' own", images, {"size": f"{height}x{width}"})

    if is_grey:
        explanation = "The model seems to expect the negative of these images: with black and white swapped"
        yield _Alternative(explanation, 255 - images, fix={})
    else:
        explanation = "The model seems to expect BGR, as OpenCV reads: with red and blue swapped"
        yield _Alternative(explanation, images[..., ::-1].copy(), fix={})


def _accuracy_with(alternative: _Alternative, sample: Sample) -> float:
    """The accuracy of the model when it is loaded with the very settings that would be advised; 0 if it refuses."""
    tested = sample.tested
    network = tested.model.network
    spec = ModelSpec(network.name, options=alternative.fix, in_memory=network)
    try:
        model = spec.open(alternative.images, tested.model.device)
    except ModelError:
        return 0
    batches = to_device(alternative.images, model.device).split(tested.batch_size)
    predictions = torch.cat([model.predict(batch) for batch in batches])
    return sample.accuracy_of(predictions.cpu().numpy()) or 0
