"""A stored run's model, opened again, and its findings' lineages, replayed."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.errors import ModelError, RunError
from fuzzlens.models import Network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_bytes, to_device, to_host, to_unit
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.oracle import Referee
from fuzzlens.presentation.lineages import cause_of
from fuzzlens.records import Finding, Mutation
from fuzzlens.runs import CampaignStore, Selection
from fuzzlens.settings.campaign import IN_MEMORY
from fuzzlens.settings.mutators import MutatorSettings

CPU = torch.device("cpu")
Lineage = Sequence[Mutation]


@dataclass(frozen=True)
class Frame:
    """One picture of a filmstrip. `confidence` is the model's probability of the true label."""

    image: np.ndarray
    step: str
    prediction: int
    confidence: float
    flip: bool = False


@dataclass(frozen=True)
class Reproduction:
    """`replayed`: made again from its seed, and not read from the store. `identical`: to the stored image."""

    image: np.ndarray
    label: int
    prediction: int
    replayed: bool
    identical: bool


class FindingInspector:
    """Needs the model and no data. Whoever shares one between threads holds its `lock` while using it."""

    def __init__(self, store: CampaignStore, module: Any = None) -> None:
        settings, setup = store.settings, store.setup()
        first = next(store.findings.select(Selection(), limit=1), None)
        if setup is None or first is None:
            raise RunError(f"Run {store.id} has no findings to inspect.")
        if module is None and settings.model.startswith(IN_MEMORY):
            raise RunError("This run's model was an object in a Python program. Give it again there, as model=.")
        in_memory = None if module is None else Network.copy_of(settings.model, module)
        without_names = settings.model_copy(update={"classes": None})  # the set-up has them, and their file may be gone
        self.store, self.setup, self.lock, self._sample = store, setup, threading.RLock(), first.image[None]
        self.model = ModelSpec.of_model(without_names, in_memory).open(self._sample, CPU)
        if self.model.network.digest != setup.hashes["model"]:
            name = self.model.network.name
            raise ModelError(f"{name} has changed since run {store.id}. Put it back to inspect its findings.")

    @cached_property
    def referee(self) -> Referee | None:
        settings = self.store.settings
        spec = ModelSpec.of_referee(settings)
        if spec is None or spec.source.startswith(IN_MEMORY):
            return None
        return Referee(spec.open(self._sample, CPU), settings.referee_confidence)

    def seed(self, finding: Finding) -> Tensor:
        """uint8 `[1, C, H, W]`."""
        if finding.seed_id < 0:
            raise RunError("A generated image has no seed, and so no change to follow or to shrink.")
        return to_device(self.store.seed(finding.seed_id).image[None], CPU)

    def replay(self, finding: Finding, lineages: Sequence[Lineage]) -> Tensor:
        """The finding's seed under each lineage, as uint8. They name the same mutators in the same order."""
        images, count = self.seed(finding).repeat(len(lineages), 1, 1, 1), len(lineages)
        target = Target(torch.full((count,), finding.label), self.model.loss_gradient)
        for links in zip(*lineages, strict=True):
            mutator = build_mutator(MutatorSettings.parse(links[0].mutator))
            rows = np.array([[link.key, *(link.parameters[name] for name in mutator.names)] for link in links])
            images = mutator.mutate(images, rows, target).images
        return images

    def blend(self, finding: Finding, strengths: Sequence[float]) -> Tensor:
        """Points on the straight line from the seed to the finding."""
        ends = (to_unit(each) for each in (self.seed(finding), to_device(finding.image[None], CPU)))
        return to_bytes(torch.lerp(next(ends), next(ends), torch.tensor(strengths).view(-1, 1, 1, 1)))

    def reproduce(self, finding: Finding) -> Reproduction:
        replayed = is_replayable(finding)
        images = self.replay(finding, [finding.lineage]) if replayed else to_device(finding.image[None], CPU)
        image, prediction = to_host(images)[0], int(self.model.predict(images))
        return Reproduction(image, finding.label, prediction, replayed, np.array_equal(image, finding.image))

    def filmstrip(self, finding: Finding) -> list[Frame]:
        """From the seed to the finding. A short lineage also shows its last link at growing strength."""
        *earlier, last = finding.lineage
        shares = {0: (0.2, 0.4, 0.6, 0.8), 1: (0.25, 0.5, 0.75), 2: (0.5,)}.get(len(earlier), ())
        steps, images = ["Seed"], [self.seed(finding)]
        if is_replayable(finding):
            images += [self.replay(finding, [earlier[: depth + 1]]) for depth in range(len(earlier))]
            images += [self.replay(finding, [[*earlier, weakened(last, share)]]) for share in shares]
            steps += map(cause_of, earlier)
        else:
            images.append(self.blend(finding, shares))
        steps += [*(f"{cause_of(last)}, {share:.0%}" for share in shares), cause_of(last)]
        strip = torch.cat([*images, to_device(finding.image[None], CPU)])
        beliefs = self.model.read(strip).logits.softmax(1)
        frames = list(map(Frame, to_host(strip), steps, beliefs.argmax(1).tolist(), beliefs[:, finding.label].tolist()))
        flip = next((frame for frame in frames if frame.prediction != finding.label), None)
        return [replace(frame, flip=frame is flip) for frame in frames]


def is_replayable(finding: Finding) -> bool:
    """A gradient walk's steps, which depend on the rest of its campaign, are not stored."""
    return all(link.mutator in MutatorSettings.members for link in finding.lineage)


def weakened(link: Mutation, strength: float) -> Mutation:
    return replace(link, parameters=MutatorSettings.members[link.mutator].weakened(link.parameters, strength))
