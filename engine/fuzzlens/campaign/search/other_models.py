"""Opening the models that work beside the one under test: its referee, its peers and a generator."""

from collections.abc import Sequence
from itertools import zip_longest

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import DataError, ModelError, SettingsError
from fuzzlens.gan.generator_file import GeneratorFile, GeneratorMetadata
from fuzzlens.generators.inputs import generator_warnings
from fuzzlens.generators.store import locate_generator
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.second_models import have_same_weights, require_same_classes
from fuzzlens.messages import Fix
from fuzzlens.models import Classifier, Network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device
from fuzzlens.records import Fact
from fuzzlens.text import plural


def open_peers(
    settings: CampaignSettings, tested: ModelUnderTest, given: Sequence[Network | None], referee: Classifier | None
) -> list[Classifier]:
    """The models that DeepXplore compares the one under test with."""
    peers = []
    for source, network in zip_longest(settings.peer_sources, given):
        peer = ModelSpec.beside_model(settings, source, network).open(tested.data.images, tested.model.device)
        if have_same_weights(peer, tested.model):
            if not settings.peers:
                continue  # the model under test is a copy of this bundled peer, given as a file
            raise SettingsError(f"The peer {source} is the model under test, so it never disagrees. Choose another.")
        if referee and have_same_weights(peer, referee):
            raise SettingsError(
                f"The peer {source} is also the referee, which cannot judge images that its own gradient shaped. "
                "Choose another peer or another referee."
            )
        require_same_classes("peer", peer, tested.model)
        peers.append(peer)
    return peers


def open_generator(source: str, tested: ModelUnderTest, refinement_steps: int | None = None) -> GeneratorFile:
    """The generator, if it can serve this model with these steps of refinement; by default, with its own number."""
    generator = GeneratorFile.load(locate_generator(source), tested.model.device)
    steps = generator.metadata.refinement_steps(refinement_steps)
    if generator.metadata.draws_steered(tested.model, steps):
        generator.metadata.mismatch(tested.model)  # raises if the second stage cannot serve this model at all
    shape = generator.metadata.canvas.shape
    if shape != tested.data.shape:
        raise DataError(
            f"The generator draws images of shape {shape}, and {tested.data.name} has {tested.data.shape}.",
            Fix("give the data that it learnt from", "data"),
        )
    classes = generator.metadata.canvas.classes
    if classes != tested.model.classes:
        raise ModelError(
            f"The generator {source} was made for {classes} classes, and {tested.model.network.name} has "
            f"{tested.model.classes}. Train one on this model's data, with `fuzzlens generator train`."
        )
    if steps:
        tested.model.require_gradient(to_device(tested.data.images[:2], tested.model.device), "Refinement")
    return generator


def generator_facts(source: str, metadata: GeneratorMetadata, model: Classifier, asked_steps: int | None) -> list[Fact]:
    """The account of a campaign's generator, with these steps of refinement; by default, with its own number."""
    steps = metadata.refinement_steps(asked_steps)
    learnt = f"{source}, which learnt {metadata.settings['data']}"
    if metadata.draws_steered(model, steps):
        facts = [Fact("Generator", f"{learnt} and was steered towards {metadata.settings['model']}.")]
        if mismatch := metadata.mismatch(model):
            facts.append(Fact("Generator", mismatch, doubtful=True))
    else:
        facts = [Fact("Generator", f"{learnt}. Its first stage draws, which was steered towards no model.")]
    if steps:
        facts.append(Fact("Refinement", f"{plural(steps, 'step')} on each image's noise, along the model's gradient."))
    for warning in generator_warnings(source, metadata):
        facts.append(Fact("Training", warning, doubtful=True, about=f"Generator {source}"))
    return facts
