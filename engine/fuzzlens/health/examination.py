"""A whole health check: open the model and the data, read a sample, and put every line together."""

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.data.labels import NO_LABELS
from fuzzlens.errors import UnstableModelError
from fuzzlens.health import checks
from fuzzlens.health.accuracy import check_accuracy
from fuzzlens.health.referee import RefereeReport, examine_referee
from fuzzlens.health.results import Health
from fuzzlens.health.sample import Sample
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.neurons import neuron_names
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import Check, warnings_in

# `skipped` lists the files that are left out, and the referee's line names the classes that it cannot judge. The line
# about accuracy says if there are no labels.
_SAID_ELSEWHERE = ("Left out", "Calibration")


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
    settings.require_same_task()
    supplied = supplied or InMemoryInputs()
    on_progress("Loading the model and the data", 0)
    try:
        tested = ModelUnderTest.open_unlabelled(settings, supplied, settings.layers)
    except UnstableModelError as error:
        return Health([Check("Stability", "fault", "Unstable", error.message)])
    on_progress("Reading a sample", 0.3)
    sample = Sample(tested)
    on_progress("Looking for causes", 0.6)
    return _examine(sample, examine_referee(sample, settings, supplied, on_progress, may_learn=may_learn))


def _examine(sample: Sample, referee: RefereeReport) -> Health:
    tested = sample.tested
    model = tested.model
    data = tested.data
    labelled = data if sample.unmatched or sample.leaves_out_all else tested.labelled(data)
    class_names = sample.classes.titles or labelled.class_names or [str(number) for number in range(model.classes)]
    names = neuron_names(model.layers)
    dead_names = [name for name, is_dead in zip(names, sample.dead, strict=True) if is_dead]

    accuracy, fix = check_accuracy(sample)
    gradients = checks.check_gradients(sample)
    lines = [
        accuracy,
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
        sampled=len(sample.images),
        accuracy=sample.accuracy_of(sample.answers),
        neurons=len(names),
        dead=dead_names,
        gradients=gradients.status == "good",
        speed=sample.speed,
        shape=_input_shape(tested),
        class_names=list(class_names),
        layers=model.all_layers,
        groups=sample.groups(),
        skipped=list(data.skipped),
        notes=warnings_in(fact for fact in facts if fact.text != NO_LABELS and fact.topic not in _SAID_ELSEWHERE),
        fix=fix,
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
