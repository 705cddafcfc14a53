"""Building a campaign's parts from its settings. Whatever is impossible is refused here, before any search."""

import math
from dataclasses import dataclass
from importlib.metadata import version
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.subject import Subject, Supplied
from fuzzlens.coverage import Tracker
from fuzzlens.errors import DataError, ModelError, SettingsError
from fuzzlens.gan.bundle import Bundle
from fuzzlens.models import Classifier, Network, load_network
from fuzzlens.models.outputs import top_five
from fuzzlens.models.pixels import to_device
from fuzzlens.models.sources import adapt
from fuzzlens.oracle import Referee
from fuzzlens.records import Seed, Setup
from fuzzlens.runs import locate_generator
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.criteria import TkncSettings
from fuzzlens.text import distinct

MAX_SEED_BYTES = 2**29


@dataclass(frozen=True)
class Parts:
    settings: CampaignSettings
    subject: Subject
    drawn: list[Seed]  # the wrong ones too
    referee: Referee | None
    generator: Bundle | None
    peers: list[Classifier]

    @classmethod
    def build(cls, settings: CampaignSettings, supplied: Supplied | None = None) -> "Parts":
        supplied = supplied or Supplied()
        subject = Subject.open(settings, supplied, settings.tracked)
        model, second = subject.model, open_referee(settings, subject, supplied.referee)
        referee = Referee(second, settings.referee_confidence) if second else None
        if settings.generator_source:
            return cls(settings, subject, [], referee, _open_generator(settings.generator_source, subject), [])
        peers = _open_peers(settings, supplied, subject, second)
        parts = cls(settings, subject, draw_seeds(subject, settings), referee, None, peers)
        if user := _gradient_user(settings):
            for each in (model, *peers):
                each.require_gradient(to_device(subject.data.images[:2], model.device), user)
        return parts

    @property
    def seeds(self) -> list[Seed]:
        return [seed for seed in self.drawn if seed.prediction == seed.label]

    def stacked_seeds(self) -> tuple[Tensor, np.ndarray]:
        """The seeds' uint8 `[N, C, H, W]` images on the device, and their labels."""
        images = np.array([seed.image for seed in self.seeds], np.uint8).reshape(-1, *self.subject.data.shape)
        return to_device(images, self.subject.model.device), np.array([seed.label for seed in self.seeds], np.int64)

    @property
    def hashes(self) -> dict[str, str]:
        sources = {
            "model": self.subject.model.network,
            "data": self.subject.data,
            "profile data": self.subject.profile_data,
            "generator": self.generator,
            "referee": self.referee.model.network if self.referee else None,
            **{f"peer {place}": peer.network for place, peer in enumerate(self.peers, start=1)},
        }
        return {name: source.digest for name, source in sources.items() if source}

    def describe(self, tracker: Tracker, operators: list[str]) -> Setup:
        model, profile = self.subject.model, tracker.space.profile
        return Setup(
            device=model.device.type,
            threads=torch.get_num_threads(),
            batch_size=self.subject.batch_size,
            image_shape=self.subject.data.shape,
            classes=model.classes,
            layers=model.layers,
            operators=operators,
            dead=profile.dead.nonzero().flatten().tolist() if profile else [],
            cells=tracker.cells,
            seeds=len(self.seeds),
            wrong_seeds=len(self.drawn) - len(self.seeds),
            referee=self.referee.model.network.name if self.referee else None,
            peers=[peer.network.name for peer in self.peers],
            warnings=[*self.subject.notes, *self._warnings(), *tracker.notes],
            hashes=self.hashes,
            versions={package: version(package) for package in ("fuzzlens", "torch", "numpy")},
            class_names=distinct(self.subject.data.class_names),
        )

    def _warnings(self) -> list[str]:
        stranger = self.generator.card.mismatch(self.subject.model) if self.generator else None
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
        narrowest = min(self.subject.model.layers, key=lambda layer: layer.width)
        warnings += [
            f"Layer {narrowest.name} has only {narrowest.width} neurons, so one input covers it for {each.spelling}."
            for each in self.settings.tracked
            if isinstance(each, TkncSettings) and each.k >= narrowest.width
        ]
        return warnings

    def _share_of_seeds_confirmed(self, referee: Referee) -> float:
        (images, labels), few = self.stacked_seeds(), slice(min(64, self.subject.batch_size))
        _, confidence = referee.opinion(images[few], torch.from_numpy(labels[few]).to(images.device))
        return (confidence >= referee.confidence).float().mean().item()


def draw_seeds(subject: Subject, settings: CampaignSettings) -> list[Seed]:
    """A random sample of the data in its own order, of which the model gets at least one right."""
    data, model = subject.data, subject.model
    ids = np.sort(np.random.default_rng(settings.random_seed).permutation(len(data))[: settings.seeds])
    if (most := MAX_SEED_BYTES // math.prod(data.shape)) < len(ids):
        raise SettingsError(
            f"{len(ids):,} seeds of this size take more than the limit of 512 MB. Draw at most {most:,}."
        )
    images = data.images[ids]
    logits = torch.cat([reading.logits for reading in model.read_all(images, subject.batch_size)])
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
    settings: CampaignSettings, supplied: Supplied, subject: Subject, referee: Classifier | None
) -> list[Classifier]:
    model, peers = subject.model, []
    for source, given in zip_longest(settings.peer_sources, supplied.peers):
        peer = Classifier(given or load_network(source), subject.data.images, model.device, None)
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


def _open_generator(source: str, subject: Subject) -> Bundle:
    bundle = Bundle.load(locate_generator(source), subject.model.device)
    bundle.card.mismatch(subject.model)
    if bundle.card.canvas.shape != subject.data.shape:
        raise DataError(
            f"The generator draws images of shape {bundle.card.canvas.shape}, and {subject.data.name} has "
            f"{subject.data.shape}. Give the data that it learnt from (--data)."
        )
    return bundle


def open_referee(
    settings: CampaignSettings, subject: Subject, given: Network | None = None, convention: str | None = None
) -> Classifier | None:
    if (source := settings.referee_source) is None:
        return None
    model, options = subject.model, {"weights": settings.referee_weights}
    network = adapt(given, options) if given else load_network(source, options)
    referee = Classifier(network, subject.data.images, model.device, convention)
    if _same(referee, model):
        raise SettingsError(
            f"The referee {network.name} is the model under test, so it would confirm nothing. "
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
