"""A stored run's model, opened again, and its findings' lineages, replayed."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.lineages import cause_of
from fuzzlens.campaign.search import referees
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import RunError
from fuzzlens.inside.exemplars import Exemplars, is_small
from fuzzlens.loading.basis import Basis, Examinee
from fuzzlens.models import Classifier
from fuzzlens.models.backbone import is_on_disk
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.objects import network_of
from fuzzlens.models.outputs import OutputKind
from fuzzlens.models.pixels import to_bytes, to_device, to_host, to_unit
from fuzzlens.mutators import Mutator, Target, build_mutator
from fuzzlens.mutators.attacks.universal import give_pattern
from fuzzlens.records import NO_SEED, Finding, Mutation
from fuzzlens.runs import pins
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.run import IN_MEMORY

CPU = torch.device("cpu")
Lineage = Sequence[Mutation]
# The strengths at which a filmstrip also shows the last mutation, by the length of the lineage.
_PARTIAL_STRENGTHS = {1: (0.2, 0.4, 0.6, 0.8), 2: (0.25, 0.5, 0.75), 3: (0.5,)}


@dataclass(frozen=True)
class Frame:
    """One picture of a filmstrip.

    Attributes:
        step: the change that led to it, in words.
        confidence: the model's probability of the true label.
        flip: whether it is the first that the model gets wrong.
    """

    image: np.ndarray
    step: str
    prediction: int
    confidence: float
    flip: bool = False


@dataclass(frozen=True)
class Reproduction:
    """A finding's image, with the class that the model gives it today.

    Attributes:
        replayed: whether the image was made again from its seed, and not read from the store.
        identical: whether it equals the stored image.
    """

    image: np.ndarray
    label: int
    prediction: int
    replayed: bool
    identical: bool


class FindingInspector:
    """Replays a run's findings through its model, on the CPU. It needs none of the run's data.

    `module` is the model again, for a run that tested an object in a Python program.
    Whoever shares an inspector between threads holds its `lock` while using it.
    """

    def __init__(self, store: CampaignStore, module: Any = None) -> None:
        store.require_components()
        settings = store.settings
        setup = store.setup()
        first_finding = next(store.findings.select(Selection(), limit=1), None)
        if setup is None:
            raise RunError(f"Run {store.id} has no findings to inspect.")
        if module is None and settings.model.startswith(IN_MEMORY):
            raise RunError("This run's model was an object in a Python program. Give it again there, as model=.")
        self.store = store
        self.setup = setup
        self.lock = threading.RLock()
        self._sample = first_finding.image[None] if first_finding else self._own_images(1)

        in_memory = None if module is None else network_of(settings.model, module)
        without_names = settings.model_copy(update={"classes": None})  # the set-up has them, and their file may be gone
        spec = ModelSpec.of_model(without_names, in_memory, settings.layers).as_read_in(setup, "model")
        self.model = spec.open(self._sample, CPU)
        if first_finding and not setup.outputs and self.model.classes == 2:
            self.model = self._with_kind_of_output_that_found(first_finding, spec)
        pins.require_unchanged(
            store, Basis({"model": self.model.network.digest}, {"model": Examinee(self.model, None)})
        )

    def _with_kind_of_output_that_found(self, finding: Finding, spec: ModelSpec) -> Classifier:
        """The model of a run that did not store whether its output was a logit. A finding's confidence tells."""

        def error(model: Classifier) -> float:
            confidence = model.answer(as_batch(finding.image)).softmax(1)[0, finding.prediction]
            return abs(float(confidence) - finding.confidence)

        other_kind = next(kind for kind in OutputKind if kind != self.model.network.output_kind)
        other = replace(spec, options={**spec.options, "output_kind": other_kind}).open(self._sample, CPU)
        return min(self.model, other, key=error)

    def _own_images(self, count: int) -> np.ndarray:
        """Up to so many of the run's seeds, spread over them all, or of its findings if it generated them."""
        images = [seed.image for seed in self.store.seeds()]
        images = images or [finding.image for finding in self.store.findings.select(Selection(), limit=count)]
        if not images:
            raise RunError(f"Run {self.store.id} has no images to inspect yet.")
        return np.stack(images[:: math.ceil(len(images) / count)])

    @cached_property
    def exemplars(self) -> Exemplars:
        return Exemplars(self.model, self._own_images(1000 if is_small(self.model, self.setup.image_shape) else 40))

    @cached_property
    def referee(self) -> referees.AnyReferee | None:
        """The run's referee, unless it had none, or it was an object in a Python program, or it needs a download."""
        settings = self.store.settings
        if not self.setup.referee or settings.referee.startswith(IN_MEMORY):
            return None
        if settings.learns_referee and not is_on_disk(settings.backbone_source):
            return None
        return referees.reopen(self.store, CPU)

    def seed(self, finding: Finding) -> Tensor:
        """The image that a finding was made from, as uint8 `[1, C, H, W]`."""
        if finding.seed_id == NO_SEED:
            raise RunError("A generated image has no seed, and so no change to follow or to shrink.")
        return as_batch(self.store.seed(finding.seed_id).image)

    def replay(self, finding: Finding, lineages: Sequence[Lineage]) -> Tensor:
        """The finding's seed under each lineage, as uint8 `[lineages, C, H, W]`.

        The lineages must name the same mutators in the same order, and may differ in their parameters.
        """
        count = len(lineages)
        images = self.seed(finding).repeat(count, 1, 1, 1)
        target = Target.of(self.model, torch.full((count,), finding.label))
        for mutations in zip(*lineages, strict=True):
            mutator = self._mutator(mutations[0].mutator)
            keys = [mutation.key for mutation in mutations]
            rows = mutator.rows_for(keys, [mutation.parameters for mutation in mutations])
            images = mutator.mutate(images, rows, target).images
        return images

    def _mutator(self, name: str) -> Mutator:
        """The mutator as the run had it, since a lineage records neither a warp's fill nor an attack's options."""
        of_run = {settings.name: settings for settings in self.store.settings.mutators}
        mutator = build_mutator(of_run.get(name) or MutatorSettings.parse(name), self.setup.fill)
        give_pattern(mutator, self.setup.universal_pattern, self.setup.image_shape, CPU)
        return mutator

    def blend(self, finding: Finding, strengths: Sequence[float]) -> Tensor:
        """Images on the straight line from the seed (strength 0) to the finding (1), as uint8."""
        start = to_unit(self.seed(finding))
        end = to_unit(as_batch(finding.image))
        return to_bytes(torch.lerp(start, end, torch.tensor(strengths).view(-1, 1, 1, 1)))

    def reproduce(self, finding: Finding) -> Reproduction:
        replayed = is_replayable(finding)
        batch = self.replay(finding, [finding.lineage]) if replayed else as_batch(finding.image)
        image = to_host(batch)[0]
        return Reproduction(
            image=image,
            label=finding.label,
            prediction=int(self.model.predict(batch)),
            replayed=replayed,
            identical=np.array_equal(image, finding.image),
        )

    def filmstrip(self, finding: Finding) -> list[Frame]:
        """The way from the seed to the finding. A short lineage also shows its last mutation at growing strength."""
        steps, images = self._steps_and_images(finding)
        probabilities = self.model.read(images).logits.softmax(1)
        frames = []
        has_flipped = False
        for step, image, row in zip(steps, to_host(images), probabilities, strict=True):
            prediction = int(row.argmax())
            is_wrong = prediction != finding.label
            confidence = float(row[finding.label])
            frames.append(Frame(image, step, prediction, confidence, flip=is_wrong and not has_flipped))
            has_flipped = has_flipped or is_wrong
        return frames

    def _steps_and_images(self, finding: Finding) -> tuple[list[str], Tensor]:
        """The captions of a filmstrip, and its uint8 images."""
        *earlier, last = finding.lineage
        strengths = _PARTIAL_STRENGTHS.get(len(finding.lineage), ())
        steps = ["Seed"]
        images = [self.seed(finding)]
        if is_replayable(finding):
            for length, mutation in enumerate(earlier, start=1):
                images.append(self.replay(finding, [earlier[:length]]))
                steps.append(cause_of(mutation, _lightening(images[-2], images[-1])))
            for strength in strengths:
                images.append(self.replay(finding, [[*earlier, weakened(last, strength)]]))
        else:
            images.append(self.blend(finding, strengths))
        images.append(as_batch(finding.image))
        cause = cause_of(last, _lightening(images[len(steps) - 1], images[-1]))
        steps += [f"{cause}, {strength:.0%}" for strength in strengths]
        steps.append(cause)
        return steps, torch.cat(images)


def _lightening(before: Tensor, after: Tensor) -> float:
    return float((after.float() - before).mean())


def as_batch(image: np.ndarray) -> Tensor:
    """A stored `[H, W, C]` image as uint8 `[1, C, H, W]` on the CPU."""
    return to_device(image[None], CPU)


def is_replayable(finding: Finding) -> bool:
    """Whether mutators alone made it. A gradient walk's steps depend on the rest of its campaign, and are not kept."""
    return all(mutation.mutator in MutatorSettings.members for mutation in finding.lineage)


def weakened(link: Mutation, strength: float) -> Mutation:
    """The mutation with its parameters moved towards those that change nothing, which they reach at strength 0."""
    parameters = MutatorSettings.members[link.mutator].weakened(link.parameters, strength)
    return replace(link, parameters=parameters)
