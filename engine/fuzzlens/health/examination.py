"""A whole health check: open the model and the data, read a sample, and put every line together."""

from fuzzlens.campaign import account
from fuzzlens.campaign.inputs import open_referee
from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest, ProgressCallback, silent
from fuzzlens.data.labels import NO_LABELS
from fuzzlens.errors import UnstableModelError
from fuzzlens.health import checks
from fuzzlens.health.accuracy import check_accuracy
from fuzzlens.health.results import Check, Health
from fuzzlens.health.sample import Sample
from fuzzlens.models import Classifier
from fuzzlens.models.neurons import neuron_names
from fuzzlens.records import warnings_in
from fuzzlens.settings import CampaignSettings


def check_health(
    settings: CampaignSettings, supplied: InMemoryInputs | None = None, on_progress: ProgressCallback = silent
) -> Health:
    """The health of the model and the data in `settings`. Raises if either cannot be opened at all."""
    settings.require_same_task()
    supplied = supplied or InMemoryInputs()
    on_progress("Loading the model and the data", 0)
    try:
        tested = ModelUnderTest.open_unlabelled(settings, supplied)
    except UnstableModelError as error:
        return Health([Check("Stability", "fault", "Unstable", str(error))])
    on_progress("Reading a sample", 0.3)
    sample = Sample(tested)
    on_progress("Looking for causes", 0.6)
    referee = open_referee(settings, tested, supplied.referee)
    return _examine(sample, referee, settings.referee_confidence)


def _examine(sample: Sample, referee: Classifier | None, referee_confidence: float) -> Health:
    tested = sample.tested
    model = tested.model
    data = tested.data
    labelled = data if sample.unmatched or sample.leaves_out_all else tested.labelled(data)
    class_names = sample.classes.titles or labelled.class_names or [str(number) for number in range(model.classes)]
    names = neuron_names(model.layers)
    dead_names = [name for name, is_dead in zip(names, sample.profile.dead.tolist(), strict=True) if is_dead]

    accuracy, fix = check_accuracy(sample)
    gradients = checks.check_gradients(sample)
    lines = [
        accuracy,
        checks.check_stability(model),
        gradients,
        checks.check_neurons(model),
        checks.check_dead_neurons(sample, dead_names),
        checks.check_speed(sample),
    ]
    facts = tested.facts
    if referee:
        lines.append(checks.check_referee(sample, referee, referee_confidence))
        facts += account.model_facts("Referee", referee, "checks whether an image still shows its label")

    return Health(
        checks=lines,
        images=len(data),
        sampled=len(sample.images),
        accuracy=sample.accuracy_of(sample.predictions),
        neurons=len(names),
        dead=dead_names,
        gradients=gradients.status == "good",
        speed=sample.speed,
        shape=_input_shape(tested),
        class_names=list(class_names),
        layers=model.all_layers,
        groups=sample.groups(),
        skipped=list(data.skipped),
        # The line about accuracy says that there are no labels, and `skipped` lists the files that are left out.
        notes=warnings_in(fact for fact in facts if fact.text != NO_LABELS and fact.topic != "Left out"),
        fix=fix,
        views=sample.views(),
        tested=facts,
    )


def _input_shape(tested: ModelUnderTest) -> tuple[int, int, int]:
    """The height, width and channels that the model is given."""
    if tested.model.network.shape is None:
        return tested.data.shape
    channels, height, width = tested.model.network.shape
    return height, width, channels
