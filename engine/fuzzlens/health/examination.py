"""A whole health check: open the model and the data, read the images, and put every line together."""

from dataclasses import dataclass, field, replace

import numpy as np

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.data.labels import NO_LABELS
from fuzzlens.errors import UnstableModelError
from fuzzlens.health import checks
from fuzzlens.health.accuracy import AccuracyReport, examine_accuracy
from fuzzlens.health.referee import RefereeReport, examine_referee
from fuzzlens.health.results import Health
from fuzzlens.health.sample import Sample
from fuzzlens.loading.basis import Basis
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.neurons import neuron_names
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import Check, warnings_in
from fuzzlens.runs.memory import returning_unused_memory

# `skipped` lists the files that are left out, and the referee's line names the classes that it cannot judge. The line
# about accuracy says if there are no labels.
_SAID_ELSEWHERE = ("Left out", "Calibration")


@dataclass(frozen=True)
class Examination:
    """A health check, with what a run that goes on from it needs.

    Attributes:
        basis: the model and the data that were checked.
        logits: the model's for each image of the data's `CleanSample`, if they were kept.
    """

    health: Health
    basis: Basis = field(default_factory=Basis)
    logits: np.ndarray | None = None


@returning_unused_memory()
def check_health(
    settings: CampaignSettings,
    supplied: InMemoryInputs | None = None,
    on_progress: ProgressCallback = silent,
    *,
    may_learn: bool = True,
) -> Health:
    """The health of the model and the data in `settings`. Raises if either cannot be opened at all.

    Unless it `may_learn`, a learnt referee is examined only if that takes no download and no learning.
    """
    return examine(settings, supplied or InMemoryInputs(), on_progress, may_learn=may_learn).health


def examine(
    settings: CampaignSettings, supplied: InMemoryInputs, on_progress: ProgressCallback, *, may_learn: bool
) -> Examination:
    settings.require_same_task()
    on_progress("Loading the model and the data", 0)
    try:
        tested = ModelUnderTest.open_unlabelled(settings, supplied, settings.layers)
    except UnstableModelError as error:
        return Examination(Health([Check("Stability", "fault", "Unstable", error.message)]))
    sample = Sample(tested)
    accuracy = examine_accuracy(sample, settings, on_progress)
    health = _health(sample, accuracy, examine_referee(sample, settings, supplied, on_progress, may_learn=may_learn))
    if health.fault:
        return Examination(health)
    return Examination(health, replace(tested, data=tested.labelled(tested.data)).basis, accuracy.logits)


def _health(sample: Sample, accuracy: AccuracyReport, referee: RefereeReport) -> Health:
    tested = sample.tested
    model = tested.model
    data = tested.data
    clean = accuracy.clean
    names = neuron_names(model.layers)
    dead_names = [name for name, is_dead in zip(names, sample.dead, strict=True) if is_dead]

    gradients = checks.check_gradients(sample)
    lines = [
        accuracy.check,
        checks.check_stability(model),
        gradients,
        checks.check_neurons(model),
    ]
    if model.layers:
        lines.append(checks.check_dead_neurons(sample, dead_names))
    lines.append(checks.check_speed(sample))
    if referee.check:
        lines.append(referee.check)
    facts = [*tested.facts, *referee.facts]

    return Health(
        checks=lines,
        images=len(data),
        usable_images=clean.all_images if clean else len(data),
        sampled=clean.images if clean else len(sample.images),
        accuracy=clean.overall.value if clean else None,
        balanced_accuracy=clean.balanced.value if clean else None,
        classes=clean.plain_classes(sample.class_names) if clean else [],
        neurons=len(names),
        dead=dead_names,
        gradients=gradients.status == "good",
        speed=sample.speed,
        shape=_input_shape(tested),
        class_names=sample.class_names,
        layers=model.all_layers,
        groups=accuracy.groups,
        skipped=list(data.skipped),
        notes=warnings_in(fact for fact in facts if fact.text != NO_LABELS and fact.topic not in _SAID_ELSEWHERE),
        fix=accuracy.fix,
        likely_mapping=accuracy.mapping,
        views=sample.views(),
        tested=facts,
        referee=referee.summary,
    )


def _input_shape(tested: ModelUnderTest) -> tuple[int, int, int]:
    """The height, width and channels that the model is given."""
    if tested.model.network.shape is None:
        return tested.data.shape
    channels, height, width = tested.model.network.shape
    return height, width, channels
