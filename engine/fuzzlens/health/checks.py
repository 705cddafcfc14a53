"""The lines of a health check that follow clean accuracy."""

import numpy as np
import torch

from fuzzlens.campaign.search.referees import AnyReferee, named, why_unjudged
from fuzzlens.errors import ModelError
from fuzzlens.health.sample import Sample
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device
from fuzzlens.oracle.learnt import LearntReferee
from fuzzlens.records import Check, CheckStatus
from fuzzlens.text import join_truncated, plural

# Where a line turns from good to a warning:
_MOST_BATCH_NOISE = 1e-4
_MOST_DEAD_SHARE = 0.1
_LEAST_SPEED = 2  # images a second
_LEAST_SURE_SHARE = 0.5

_LEAST_IMAGES_REFEREED = 32


def check_stability(model: Classifier) -> Check:
    if model.batch_noise < _MOST_BATCH_NOISE:
        return Check("Stability", "good", "Stable", "An image gets the same answer alone and in a batch.")
    detail = f"Its logits vary between readings, so a wrong class must lead by {model.tie:.2g} to count."
    return Check("Stability", "warning", "Noisy", detail)


def check_gradients(sample: Sample) -> Check:
    model = sample.tested.model
    try:
        model.require_gradient(to_device(sample.images[:2], model.device), user="The health check")
    except ModelError:
        detail = "FGSM, PGD, MDIIM, DeepXplore, DLFuzz, FuzzGAN and Repair cannot run."
        return Check("Gradients", "warning", "None", detail)
    detail = "Every mutator and strategy can run." if model.layers else "Attacks can run."
    return Check("Gradients", "good", "Available", detail)


def check_neurons(model: Classifier) -> Check:
    layers = model.layers
    if not layers:
        detail = f"{model.why_no_neurons} Scorecards, diffs and surveys need none; coverage and FuzzGAN cannot run."
        return Check("Neurons", "warning", "None", detail)
    count = sum(layer.width for layer in layers)
    detail = f"In {plural(len(layers), 'layer')}, from {layers[0].name} to {layers[-1].name} ({model.convention})."
    return Check("Neurons", "good", f"{count:,}", detail)


def check_dead_neurons(sample: Sample, dead_names: list[str]) -> Check:
    images = plural(len(sample.images), "image")
    if not dead_names:
        return Check("Dead neurons", "good", "0", f"Every neuron varied over {images}.")
    status: CheckStatus = "warning" if np.mean(sample.dead) > _MOST_DEAD_SHARE else "good"
    detail = f"{join_truncated(dead_names, 3)} never varied over {images}. A dead neuron holds coverage down."
    return Check("Dead neurons", status, f"{len(dead_names):,}", detail)


def check_speed(sample: Sample) -> Check:
    tested = sample.tested
    status: CheckStatus = "good" if sample.speed >= _LEAST_SPEED else "warning"
    value = f"{sample.speed:,.0f}" if sample.speed >= 10 else f"{sample.speed:.1f}"
    detail = f"Images a second on the {tested.model.device.type.upper()}, in batches of {tested.batch_size}."
    return Check("Speed", status, value, detail)


def check_calibrated_referee(referee: AnyReferee, tested: ModelUnderTest) -> Check:
    """A referee's accuracy on held-out images, how many of them it would confirm, and the classes it cannot judge."""
    calibration = referee.calibration
    share = float(np.mean(list(calibration.shares.values())))
    detail = (
        f"Accuracy of {'the learnt referee' if isinstance(referee, LearntReferee) else referee.name} on "
        f"{plural(calibration.images, 'held-out image')}. It is sure enough to confirm {share:.0%} of them"
    )
    weakest = min(calibration.shares, key=calibration.shares.__getitem__)
    if unjudged := why_unjudged(calibration, tested):
        detail += f". {unjudged}"
    elif calibration.shares[weakest] < _LEAST_SURE_SHARE:
        detail += f", but only {calibration.shares[weakest]:.0%} of {named([weakest], tested)}."
    else:
        detail += "."
    status: CheckStatus = "good" if share >= _LEAST_SURE_SHARE and not unjudged else "warning"
    return Check("Referee", status, f"{calibration.accuracy:.0%}", detail)


def check_referee(sample: Sample, referee: Classifier, confidence: float) -> Check:
    """How often the referee gives an unchanged image's class at least `confidence`, as it must to confirm a finding."""
    batch_size = sample.tested.batch_size
    count = max(_LEAST_IMAGES_REFEREED, batch_size)
    expected = np.where(sample.has_class, sample.truth, sample.predictions)[:count]
    batches = to_device(sample.images[:count], referee.device).split(batch_size)
    probabilities = torch.cat([referee.answer(batch).softmax(1) for batch in batches]).cpu().numpy()
    is_sure = probabilities[np.arange(len(expected)), expected] >= confidence
    share = float(is_sure.mean())
    status: CheckStatus = "good" if share >= _LEAST_SURE_SHARE else "warning"
    detail = f"{referee.network.name} is sure of the label for this share of unchanged images. "
    detail += "There are too few labelled images of each class to calibrate it."
    return Check("Referee", status, f"{share:.0%}", detail)
