"""Shrinking a finding: the smallest change that a local search finds which still gives the same failure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from fuzzlens.inspection.inspector import CPU, FindingInspector, Lineage, is_replayable, weakened
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.oracle import Distances, judge, satisfies
from fuzzlens.records import Finding, Mutation
from fuzzlens.settings.mutators import MutatorSettings

_ROUNDS, _TILES = 3, 4


@dataclass(frozen=True)
class Shrunk:
    """`change` is the L2 distance from the seed, as `Finding.change`. `support` is the referee's belief in the label.

    `lineage` is None where pixels were shrunk and not mutations.
    """

    image: np.ndarray
    lineage: list[Mutation] | None
    change: float
    confidence: float
    support: float | None


def shrink(inspector: FindingInspector, finding: Finding) -> Shrunk:
    search = _Search(inspector, finding)
    for _ in range(_ROUNDS):
        before = search.change
        search.shrink_lineage() if is_replayable(finding) else search.shrink_pixels()
        if search.change > 0.99 * before:
            break
    confidence = float(inspector.model.read(search.image).logits.softmax(1).max())
    support = (
        float(inspector.referee.opinion(search.image, torch.tensor([finding.label]))[1]) if inspector.referee else None
    )
    lineage = search.lineage if is_replayable(finding) else None
    return Shrunk(to_host(search.image)[0], lineage, search.change, confidence, support)


class _Search:
    """Holds the best image so far. A candidate replaces it if it is valid, fails alike and is no further away."""

    def __init__(self, inspector: FindingInspector, finding: Finding) -> None:
        self._lens, self._finding, self._seed = inspector, finding, inspector.seed(finding)
        self.image, self.lineage, self.change = to_device(finding.image[None], CPU), finding.lineage, finding.change
        self._strengths = np.linspace(0, 1, min(16, inspector.setup.batch_size + 4), endpoint=False).tolist()

    def _offer(self, images: Tensor, references: Tensor) -> int | None:
        """Which of the candidates was taken, if any."""
        finding, model = self._finding, self._lens.model
        allowed = satisfies(self._lens.store.settings.constraint, images, references)
        verdict = judge(model.read(images), torch.full((len(images),), finding.label), allowed, model.tie)
        changes = Distances.between(images, self._seed).l2 / 255
        changes[~verdict.failed | (verdict.prediction != finding.prediction)] = torch.inf
        if (least := changes.min(0)).values > self.change + 1e-6:
            return None
        self.image, self.change = images[least.indices][None], float(least.values)
        return int(least.indices)

    def _offer_lineages(self, lineages: Sequence[Lineage]) -> None:
        moves = [
            [link for link in each if MutatorSettings.members[link.mutator].kind == "geometric"] for each in lineages
        ]
        taken = self._offer(*(self._lens.replay(self._finding, each) for each in (lineages, moves)))
        self.lineage = self.lineage if taken is None else list(lineages[taken])

    def shrink_lineage(self) -> None:
        """Drop each link, then weaken it as a whole, then each of its parameters alone."""
        for place in reversed(range(len(self.lineage))):
            if len(self.lineage) > 1:
                self._offer_lineages([self.lineage[:place] + self.lineage[place + 1 :]])
        for place, link in enumerate(self.lineage):
            names = list(MutatorSettings.members[link.mutator].neutral)
            for only in (names, *([name] for name in names if len(names) > 1)):
                self._offer_lineages([self._weaker(place, only, strength) for strength in self._strengths])

    def _weaker(self, place: int, names: list[str], strength: float) -> Lineage:
        link = self.lineage[place]
        weak = weakened(link, strength).parameters
        changed = replace(link, parameters=link.parameters | {name: weak[name] for name in names})
        return [*self.lineage[:place], changed, *self.lineage[place + 1 :]]

    def shrink_pixels(self) -> None:
        """Put each tile back as the seed had it, then fade what is left."""
        rows, columns = (np.linspace(0, side, _TILES + 1).astype(int) for side in self._seed.shape[2:])
        for row, column in product(range(_TILES), repeat=2):
            tile, restored = (
                np.s_[..., rows[row] : rows[row + 1], columns[column] : columns[column + 1]],
                self.image.clone(),
            )
            restored[tile] = self._seed[tile]
            self._offer(restored, self._seed)
        faded = self._lens.blend(replace(self._finding, image=to_host(self.image)[0]), self._strengths)
        self._offer(faded, self._seed)
