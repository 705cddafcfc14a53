"""The changes that a search has suggested, each in a form that can be made to any image at a stated strength."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.measuring.stories import NOT_TURNED
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.weaknesses import WeaknessGroup
from fuzzlens.coverage.space import NeuronSpace
from fuzzlens.coverage.tracker import NoGuide
from fuzzlens.gan.drawing import Drawing
from fuzzlens.models.transfers import upload
from fuzzlens.mutators import Mutator, Target, build_mutator
from fuzzlens.mutators.attacks import GRADIENT_PASSES
from fuzzlens.mutators.noise import KEYS
from fuzzlens.mutators.severity import rows_at
from fuzzlens.oracle import satisfies
from fuzzlens.records import GENERATION, GRADIENT_NOISE
from fuzzlens.settings.attacks import PgdSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import extremes
from fuzzlens.settings.strategies import AttackSettings, DeepXploreSettings, DlFuzzSettings
from fuzzlens.strategies import Allowance, SearchContext, build_strategy

_MOST_SINGLES = 24
_MOST_PAIRS = 8
_SINGLES_PER_PAIR = 3  # how they take turns when the budget cannot pay for all


class Tried(NamedTuple):
    """Changed uint8 images on the device, each one's wrong class or `NOT_TURNED`, and what that cost."""

    images: Tensor
    answers: np.ndarray
    passes: int


@dataclass(frozen=True, eq=False)
class SuggestedChange(ABC):
    inputs: CampaignInputs
    needs: tuple[str, ...]

    @property
    @abstractmethod
    def passes(self) -> int:
        """The most that trying it on one image can cost."""

    @abstractmethod
    def make(self, images: Tensor, labels: Tensor, severity: int, rng: np.random.Generator) -> Tried:
        """Try it on uint8 images that the model gets right."""

    def stated_severity(self, severity: int) -> float | None:
        """The severity that it has when this one is asked for. None if the campaign's settings give its strength."""
        return None

    def _wrong_classes(self, images: Tensor, references: Tensor, labels: Tensor) -> np.ndarray:
        """As in a search, a near-tie is no failure, and nor is an image that breaks the constraint."""
        model = self.inputs.tested.model
        logits = model.answer(images)
        best = logits.topk(2)
        is_turned = (best.indices[:, 0] != labels) & (best.values[:, 0] - best.values[:, 1] > model.tie)
        is_turned &= logits.isfinite().all(1) & satisfies(self.inputs.settings.constraint, images, references)
        return torch.where(is_turned, best.indices[:, 0], NOT_TURNED).cpu().numpy()


@dataclass(frozen=True, eq=False)
class Mutations(SuggestedChange):
    """One mutator, or two. A pair turns an image only if neither half does so alone."""

    mutators: Sequence[Mutator]

    @cached_property
    def passes(self) -> int:
        rng = np.random.default_rng(0)
        own = sum(int(mutator.passes(mutator.draw(64, rng)).max()) for mutator in self.mutators)
        return 1 + own if len(self.mutators) == 1 else 3 + 2 * own

    def stated_severity(self, severity: int) -> float | None:
        wanted = severity / len(self.mutators)  # or a pair would be the stronger change, and always the worse
        allowed = [top for mutator in self.mutators if (top := _top_severity(mutator.settings)) is not None]
        return min(wanted, *allowed) if allowed else None

    def make(self, images: Tensor, labels: Tensor, severity: int, rng: np.random.Generator) -> Tried:
        stated = self.stated_severity(severity)
        links = [(mutator, _draw_rows(mutator, len(images), stated, rng)) for mutator in self.mutators]
        changed, answers, passes = self._apply(links, images, labels)
        turned = np.flatnonzero(answers != NOT_TURNED)
        if len(links) > 1 and len(turned):
            on_device = upload(turned, images.device)
            for mutator, rows in links:
                alone = self._apply([(mutator, rows[turned])], images[on_device], labels[on_device])
                answers[turned[alone.answers != NOT_TURNED]] = NOT_TURNED
                passes += alone.passes
        return Tried(changed, answers, passes)

    def _apply(self, links: Sequence[tuple[Mutator, np.ndarray]], images: Tensor, labels: Tensor) -> Tried:
        target = Target.of(self.inputs.tested.model, labels)
        references = None
        passes = len(images)
        for mutator, rows in links:
            mutants = mutator.mutate(images, rows, target, references)
            images = mutants.images
            references = mutants.references
            passes += int(mutator.passes(rows).sum())
        assert references is not None
        return Tried(images, self._wrong_classes(images, references, labels), passes)


def _top_severity(settings: MutatorSettings) -> float | None:
    """The highest severity that a campaign allows a mutator, to one decimal, if it has severities."""
    if not settings.has_severity():
        return None
    ends = {name: np.array(extremes(getattr(settings, name))) for name in settings.drawn_parameters()}
    return min(round(float(settings.severity_of(ends).max()), 1), 5)


def _draw_rows(mutator: Mutator, count: int, severity: float | None, rng: np.random.Generator) -> np.ndarray:
    if severity is None or not mutator.settings.has_severity():
        return mutator.draw(count, rng)
    return rows_at(mutator, np.full(count, float(severity)), rng.integers(KEYS, size=count))


@dataclass(frozen=True, eq=False)
class GradientWalk(SuggestedChange):
    """One walk of DeepXplore or DLFuzz from each image, with no coverage to aim at, up to its first failure."""

    strategy: DeepXploreSettings | DlFuzzSettings

    @property
    def passes(self) -> int:
        return (self.strategy.steps + 1) * (GRADIENT_PASSES + 1) * (1 + len(self.inputs.peers))

    def make(self, images: Tensor, labels: Tensor, severity: int, rng: np.random.Generator) -> Tried:
        model = self.inputs.tested.model
        guide = NoGuide(self.inputs.settings.guide, NeuronSpace(model.layers, None, model.device))
        context = SearchContext(
            seeds=images,
            labels=labels.cpu().numpy(),
            mutators=[],
            model=model,
            peers=self.inputs.peers,
            guide=guide,
            constraint=self.inputs.settings.constraint,
            batch_size=len(images),
            generator=None,
        )
        walks = build_strategy(self.strategy, context)
        changed = images.clone()
        answers = np.full(len(images), NOT_TURNED)
        passes = 0
        for _ in range(self.strategy.steps):
            proposal = walks.propose(rng, Allowance(len(images), np.inf))
            assert proposal is not None
            wrong = self._wrong_classes(proposal.images, proposal.references, labels)
            is_first = (wrong != NOT_TURNED) & (answers == NOT_TURNED) & self._a_peer_is_right(proposal.images, labels)
            answers[is_first] = wrong[is_first]
            rows = upload(np.flatnonzero(is_first), images.device)
            changed[rows] = proposal.images[rows]
            passes += int(proposal.passes.sum()) + len(images) * (proposal.reading is not None)
        return Tried(changed, answers, passes)

    def _a_peer_is_right(self, images: Tensor, labels: Tensor) -> np.ndarray:
        is_right = [(peer.predict(images) == labels).cpu().numpy() for peer in self.inputs.peers]
        return np.any(is_right, axis=0) if is_right else np.ones(len(images), bool)


@dataclass(frozen=True, eq=False)
class Generation(SuggestedChange):
    """A new drawing of each label, aimed at any neuron. It has no use for images."""

    drawing: Drawing

    @property
    def passes(self) -> int:
        return self.drawing.passes + 1

    def make(self, images: Tensor, labels: Tensor, severity: int, rng: np.random.Generator) -> Tried:
        neurons = sum(layer.width for layer in self.inputs.tested.model.layers)
        drawn = self.drawing.draw_any(labels.cpu().numpy(), rng.integers(neurons, size=len(labels)), rng)
        return Tried(drawn, self._wrong_classes(drawn, drawn, labels), self.passes * len(labels))


def suggested_changes(inputs: CampaignInputs, groups: Sequence[WeaknessGroup]) -> list[SuggestedChange]:
    """The changes that these weaknesses need, the most promising first."""
    weights: Counter[tuple[str, ...]] = Counter()
    for group in groups:
        weights[group.needs] += group.weight  # type: ignore[assignment]
    mutators = {mutator.settings.name: mutator for mutator in _mutators(inputs)}
    changes = [change for needs, _ in weights.most_common() if (change := _change(inputs, needs, mutators))]
    singles = [change for change in changes if len(change.needs) == 1][:_MOST_SINGLES]
    pairs = [change for change in changes if len(change.needs) == 2][:_MOST_PAIRS]
    places: dict[SuggestedChange, float] = {change: place for place, change in enumerate(singles)}
    places |= {change: _SINGLES_PER_PAIR * (place + 1) - 0.5 for place, change in enumerate(pairs)}
    return sorted(places, key=places.__getitem__)


def _mutators(inputs: CampaignInputs) -> list[Mutator]:
    strategy = inputs.settings.strategy
    if isinstance(strategy, AttackSettings):
        return [build_mutator(PgdSettings(eps=strategy.eps, step=strategy.step, steps=strategy.steps))]
    return inputs.build_mutators() if strategy.mutates else []


def _change(inputs: CampaignInputs, needs: tuple[str, ...], mutators: dict[str, Mutator]) -> SuggestedChange | None:
    """None for a chain of mutations that is too long to be one story."""
    strategy = inputs.settings.strategy
    if inputs.generator:
        drawing = Drawing(inputs.generator, inputs.tested.model, inputs.settings.refinement_steps)
        return Generation(inputs, (GENERATION,), drawing)
    if isinstance(strategy, DeepXploreSettings):
        return GradientWalk(inputs, needs, strategy.model_copy(update={"weight": 0.0, "change": needs[0]}))
    if isinstance(strategy, DlFuzzSettings):
        return GradientWalk(inputs, (GRADIENT_NOISE,), strategy.model_copy(update={"weight": 0.0}))
    if len(needs) > 2 or not set(needs) <= set(mutators):
        return None
    # As in a search, a warp comes first, or its fill would be the one clear corner of a foggy picture.
    order = {"geometric": 0, "condition": 1}
    chosen = sorted((mutators[name] for name in needs), key=lambda mutator: order.get(mutator.settings.kind, 2))
    return Mutations(inputs, needs, chosen)
