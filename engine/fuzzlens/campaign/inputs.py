"""Building a campaign's parts from its settings. Whatever is impossible is refused here, before any search."""

import math
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest
from fuzzlens.coverage import Tracker
from fuzzlens.errors import DataError, ModelError, SettingsError
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.models import Classifier, Network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.outputs import top_five
from fuzzlens.models.pixels import to_device
from fuzzlens.oracle import Referee
from fuzzlens.records import Seed, Setup
from fuzzlens.runs import locate_generator
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.criteria import TkncSettings
from fuzzlens.text import distinct

MAX_SEED_BYTES = 2**29


@dataclass(frozen=True)
class CampaignInputs:
    settings: CampaignSettings
    tested: ModelUnderTest
    drawn: list[Seed]  # the wrong ones too
    referee: Referee | None
    generator: GeneratorFile | None
    peers: list[Classifier]

    @classmethod
    def build(cls, settings: CampaignSettings, supplied: InMemoryInputs | None = None) -> "CampaignInputs":
        supplied = supplied or InMemoryInputs()
        tested = ModelUnderTest.open(settings, supplied, settings.tracked)
        model, second = tested.model, open_referee(settings, tested, supplied.referee)
        referee = Referee(second, settings.referee_confidence) if second else None
        if settings.generator_source:
            return cls(settings, tested, [], referee, _open_generator(settings.generator_source, tested), [])
        peers = _open_peers(settings, supplied, tested, second)
        parts = cls(settings, tested, draw_seeds(tested, settings), referee, None, peers)
        if user := _gradient_user(settings):
            for each in (model, *peers):
                each.require_gradient(to_device(tested.data.images[:2], model.device), user)
        return parts

    @property
    def seeds(self) -> list[Seed]:
        return [seed for seed in self.drawn if seed.prediction == seed.label]

    def stacked_seeds(self) -> tuple[Tensor, np.ndarray]:
        """The seeds' uint8 `[N, C, H, W]` images on the device, and their labels."""
        images = np.array([seed.image for seed in self.seeds], np.uint8).reshape(-1, *self.tested.data.shape)
        return to_device(images, self.tested.model.device), np.array([seed.label for seed in self.seeds], np.int64)

    @property
    def hashes(self) -> dict[str, str]:
        sources = {
            "model": self.tested.model.network,
            "data": self.tested.data,
            "profile data": self.tested.profile_data,
            "generator": self.generator,
            "referee": self.referee.model.network if self.referee else None,
            **{f"peer {place}": peer.network for place, peer in enumerate(self.peers, start=1)},
        }
        return {name: source.digest for name, source in sources.items() if source}

    def describe(self, tracker: Tracker, operators: list[str]) -> Setup:
        model, profile = self.tested.model, tracker.space.profile
        return Setup(
            device=model.device.type,
            threads=torch.get_num_threads(),
            batch_size=self.tested.batch_size,
            image_shape=self.tested.data.shape,
            classes=model.classes,
            layers=model.layers,
            operators=operators,
            dead=profile.dead.nonzero().flatten().tolist() if profile else [],
            cells=tracker.cells,
            seeds=len(self.seeds),
            wrong_seeds=len(self.drawn) - len(self.seeds),
            referee=self.referee.model.network.name if self.referee else None,
            peers=[peer.network.name for peer in self.peers],
            warnings=[*self.tested.notes, *self._warnings(), *tracker.notes],
            hashes=self.hashes,
            versions={package: version(package) for package in ("fuzzlens", "torch", "numpy")},
            class_names=distinct(self.tested.data.class_names),
        )

    def _warnings(self) -> list[str]:
        stranger = self.generator.metadata.mismatch(self.tested.model) if self.generator else None
        warnings = [stranger] if stranger else []
        if len(self.seeds) < 0.5 * len(self.drawn):
            warnings.append(
                f"The model gets only {len(self.seeds)} of {len(self.drawn)} unchanged images right. Check its "
                "weights, normalisation and label order: the Library page and `fuzzlens check` look for the cause."
            )
        if self.referee and self.seeds and self._share_of_seeds_confirmed(self.referee) < 0.5:
            warnings.append(
                "The referee does not recognise most of the unchanged seeds, so its verdicts mean little. "
                "Choose a referee trained on this data, or none."
            )
        narrowest = min(self.tested.model.layers, key=lambda layer: layer.width)
        warnings += [
            f"Layer {narrowest.name} has only {narrowest.width} neurons, so one input covers it for {each.spelling}."
            for each in self.settings.tracked
            if isinstance(each, TkncSettings) and each.k >= narrowest.width
        ]
        return warnings

    def _share_of_seeds_confirmed(self, referee: Referee) -> float:
        (images, labels), few = self.stacked_seeds(), slice(min(64, self.tested.batch_size))
        _, confidence = referee.opinion(images[few], torch.from_numpy(labels[few]).to(images.device))
        return (confidence >= referee.confidence).float().mean().item()


def draw_seeds(tested: ModelUnderTest, settings: CampaignSettings) -> list[Seed]:
    """A random sample of the data in its own order, of which the model gets at least one right."""
    data, model = tested.data, tested.model
    ids = np.sort(np.random.default_rng(settings.random_seed).permutation(len(data))[: settings.seeds])
    if (most := MAX_SEED_BYTES // math.prod(data.shape)) < len(ids):
        raise SettingsError(
            f"{len(ids):,} seeds of this size take more than the limit of 512 MB. Draw at most {most:,}."
        )
    images = data.images[ids]
    logits = torch.cat([reading.logits for reading in model.read_all(images, tested.batch_size)])
    confidences, predictions = logits.softmax(1).nan_to_num().amax(1).tolist(), logits.argmax(1).tolist()
    labels = predictions if data.labels is None else data.labels[ids].tolist()
    if not any(label == prediction for label, prediction in zip(labels, predictions, strict=True)):
        raise DataError(
            f"There is no usable seed: {model.network.name} already misclassifies all {len(ids)} images drawn from "
            f"{data.name}. `fuzzlens check` looks for the cause; or draw more seeds."
        )
    return [
        Seed(*row) for row in zip(ids.tolist(), labels, predictions, confidences, images, top_five(logits), strict=True)
    ]


def _gradient_user(settings: CampaignSettings) -> str | None:
    if settings.strategy.needs_gradient:
        return settings.strategy.title
    attacks = (mutator.name for mutator in settings.mutators if mutator.kind == "gradient")
    return next(attacks, None) if settings.strategy.mutates else None


def _open_peers(
    settings: CampaignSettings, supplied: InMemoryInputs, tested: ModelUnderTest, referee: Classifier | None
) -> list[Classifier]:
    model, peers = tested.model, []
    for source, given in zip_longest(settings.peer_sources, supplied.peers):
        peer = ModelSpec(source, in_memory=given).open(tested.data.images, model.device)
        if _same(peer, model) and not settings.peers:
            continue  # a copy of a bundled model, given as a file
        if _same(peer, model):
            raise SettingsError(f"The peer {source} is the model under test, so it never disagrees. Choose another.")
        if referee and _same(peer, referee):
            raise SettingsError(
                f"The peer {source} is also the referee, which cannot judge images that its own gradient shaped. "
                "Choose another peer or another referee."
            )
        _require_same_classes("peer", peer, model)
        peers.append(peer)
    return peers


def _open_generator(source: str, tested: ModelUnderTest) -> GeneratorFile:
    bundle = GeneratorFile.load(locate_generator(source), tested.model.device)
    bundle.metadata.mismatch(tested.model)
    if bundle.metadata.canvas.shape != tested.data.shape:
        raise DataError(
            f"The generator draws images of shape {bundle.metadata.canvas.shape}, and {tested.data.name} has "
            f"{tested.data.shape}. Give the data that it learnt from (--data)."
        )
    return bundle


def open_referee(
    settings: CampaignSettings, tested: ModelUnderTest, given: Network | None = None, convention: str | None = None
) -> Classifier | None:
    spec = ModelSpec.of_referee(settings, given)
    if spec is None:
        return None
    model = tested.model
    referee = replace(spec, convention=convention).open(tested.data.images, model.device)
    if _same(referee, model):
        raise SettingsError(
            f"The referee {referee.network.name} is the model under test, so it would confirm nothing. "
            "Choose another referee, or none."
        )
    _require_same_classes("referee", referee, model)
    return referee


def _same(one: Classifier, other: Classifier) -> bool:
    """By their weights. Models with none cannot be told apart, and pass as different."""
    return one.network.digest == other.network.digest and any(True for _ in one.network.module.parameters())


def _require_same_classes(role: str, second: Classifier, model: Classifier) -> None:
    if second.classes != model.classes:
        remedy = ", or none (--referee none)" if role == "referee" else ""
        raise ModelError(
            f"The {role} {second.network.name} has {second.classes} classes and {model.network.name} has "
            f"{model.classes}. Choose a {role} with the same classes{remedy}."
        )
    ours, theirs = ([name.casefold() for name in each.network.classes] for each in (model, second))
    if ours != theirs and sorted(ours) == sorted(theirs):
        raise ModelError(
            f"The {role} {second.network.name} has the classes of {model.network.name} in another order. "
            f"Choose a {role} whose outputs are in the same order."
        )
