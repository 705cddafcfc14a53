"""Opening the models that work beside the one under test: its referee, its peers and a generator."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from fuzzlens.campaign.model_under_test import ModelUnderTest
from fuzzlens.errors import DataError, ModelError, SettingsError
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.models import Classifier, Network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device
from fuzzlens.runs import locate_generator
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.campaign import IN_MEMORY


def open_referee(
    settings: CampaignSettings, tested: ModelUnderTest, given: Network | None = None, convention: str | None = None
) -> Classifier | None:
    """The campaign's referee, if it has one. `given` is a Python caller's network, and `convention` its neurons."""
    spec = ModelSpec.of_referee(settings, given)
    if spec is None:
        return None
    referee = replace(spec, convention=convention).open(tested.data.images, tested.model.device)
    if _have_same_weights(referee, tested.model):
        raise SettingsError(
            f"The referee {referee.network.name} is the model under test, so it would confirm nothing. "
            "Choose another referee, or none."
        )
    _require_same_classes("referee", referee, tested.model)
    return referee


def open_peers(
    settings: CampaignSettings, tested: ModelUnderTest, given: Sequence[Network | None], referee: Classifier | None
) -> list[Classifier]:
    """The models that DeepXplore compares the one under test with."""
    peers = []
    for source, network in zip_longest(settings.peer_sources, given):
        peer = ModelSpec.beside_model(settings, source, network).open(tested.data.images, tested.model.device)
        if _have_same_weights(peer, tested.model):
            if not settings.peers:
                continue  # the model under test is a copy of this bundled peer, given as a file
            raise SettingsError(f"The peer {source} is the model under test, so it never disagrees. Choose another.")
        if referee and _have_same_weights(peer, referee):
            raise SettingsError(
                f"The peer {source} is also the referee, which cannot judge images that its own gradient shaped. "
                "Choose another peer or another referee."
            )
        _require_same_classes("peer", peer, tested.model)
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
            f"The generator draws images of shape {shape}, and {tested.data.name} has "
            f"{tested.data.shape}. Give the data that it learnt from (--data)."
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


def _have_same_weights(one: Classifier, other: Classifier) -> bool:
    """Whether two models are one. Python objects with no weights cannot be told apart, and pass as different."""
    has_weights = next(one.network.module.parameters(), None) is not None
    has_file = one.network.black_box is not None and not one.network.name.startswith(IN_MEMORY)
    return (has_weights or has_file) and one.network.digest == other.network.digest


def _require_same_classes(role: str, other: Classifier, model: Classifier) -> None:
    if other.classes != model.classes:
        remedy = ", or none (--referee none)" if role == "referee" else ""
        raise ModelError(
            f"The {role} {other.network.name} has {other.classes} classes and {model.network.name} has "
            f"{model.classes}. Choose a {role} with the same classes{remedy}."
        )
    names = [name.casefold() for name in model.network.classes]
    other_names = [name.casefold() for name in other.network.classes]
    if names != other_names and sorted(names) == sorted(other_names):
        raise ModelError(
            f"The {role} {other.network.name} has the classes of {model.network.name} in another order. "
            f"Choose a {role} whose outputs are in the same order."
        )
