"""The cases that a right answer does not show to be fixed, because the new model only blurs their pattern."""

import numpy as np

from fuzzlens.loading.resizing import sizes_passed_through
from fuzzlens.models import Classifier
from fuzzlens.records import GRADIENT_NOISE
from fuzzlens.settings.model_options import read_size
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.suites.manifest import Manifest


def masked_cases(manifest: Manifest, model: Classifier, sample: np.ndarray) -> tuple[set[int], str]:
    """The ids of such cases, and the reason as it reads after "the model". `sample` has a few of the pictures.

    An attack fits its noise to the old model pixel by pixel, so any resampling undoes it, and a fresh one still works.
    """
    names = {name for name, member in MutatorSettings.members.items() if member.is_attack()} | {GRADIENT_NOISE}
    if sizes_passed_through(model, sample) != _sizes_of_old_model(manifest):
        reason = "resizes the pictures otherwise than the old one"
        if manifest.is_framed:  # these were made at the old model's size, and this model's images would not be
            names |= {name for name, member in MutatorSettings.members.items() if member.group == "Noise"}
    elif _has_old_weights(manifest, model):
        reason = "has the old one's weights"
    else:
        return set(), ""
    return {case.id for case in manifest.cases if not names.isdisjoint(case.needs)}, reason


def _sizes_of_old_model(manifest: Manifest) -> list[str]:
    origin = manifest.origin
    if origin.resized_to is not None:
        return origin.resized_to
    height, width, _ = manifest.image_shape
    try:
        size = read_size(origin.model_settings.get("size", ""))
    except ValueError:
        return []
    return [] if size == (height, width) else ["×".join(map(str, size))]


def _has_old_weights(manifest: Manifest, model: Classifier) -> bool:
    """A function's hash is that of its code, which stays the same when the weights that it loads are retrained."""
    has_weights = next(model.network.module.parameters(), None) is not None
    return has_weights and model.network.digest == manifest.origin.weights
