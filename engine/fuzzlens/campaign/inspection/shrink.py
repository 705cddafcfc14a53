"""Shrinking a finding: the smallest change that a local search finds which still gives the same failure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.inspection.inspector import FindingInspector, Lineage, as_batch, is_replayable, weakened
from fuzzlens.models.pixels import to_host
from fuzzlens.oracle import Distances, judge, satisfies
from fuzzlens.records import Finding, Mutation
from fuzzlens.settings.mutators import MutatorSettings

_MAX_ROUNDS = 3
_NO_PROGRESS = 0.99  # a round that leaves more than this share of the change is the last
_TILES_PER_SIDE = 4
_MAX_STRENGTHS = 16


@dataclass(frozen=True)
class Shrunk:
    """The smallest version of a finding that was found.

    Attributes:
        lineage: its mutations; None where pixels were shrunk and not mutations.
        change: its L2 distance from the seed, as in `Finding.change`.
        confidence: the model's probability of the wrong class.
        support: the referee's probability of the true label; None with no referee.
    """

    image: np.ndarray
    lineage: list[Mutation] | None
    change: float
    confidence: float
    support: float | None


def shrink(inspector: FindingInspector, finding: Finding) -> Shrunk:
    search = _Search(inspector, finding)
    replayable = is_replayable(finding)
    for _ in range(_MAX_ROUNDS):
        change_before = search.change
        if replayable:
            search.drop_mutations()
            search.weaken_mutations()
        else:
            search.restore_tiles()
            search.fade()
        if search.change > _NO_PROGRESS * change_before:
            break

    support = None
    if inspector.referee:
        labels = torch.tensor([finding.label])
        _, label_probability = inspector.referee.opinion(search.image, labels, inspector.seed(finding))
        support = float(label_probability)
    return Shrunk(
        image=to_host(search.image)[0],
        lineage=search.lineage if replayable else None,
        change=search.change,
        confidence=float(inspector.model.read(search.image).logits.softmax(1).max()),
        support=support,
    )


class _Search:
    """Holds the best image so far. A candidate replaces it if it is valid, fails alike and is no further away."""

    def __init__(self, inspector: FindingInspector, finding: Finding) -> None:
        self._inspector = inspector
        self._finding = finding
        self._seed = inspector.seed(finding)
        self.image = as_batch(finding.image)
        self.lineage = finding.lineage
        self.change = finding.change
        # The strengths are tried as one batch, so a model that takes small batches gets fewer of them.
        count = min(_MAX_STRENGTHS, inspector.setup.batch_size + 4)
        self._strengths = np.linspace(0, 1, count, endpoint=False).tolist()

    def drop_mutations(self) -> None:
        """Try the lineage without each of its mutations, from the last to the first."""
        for index in reversed(range(len(self.lineage))):
            if len(self.lineage) > 1:
                shorter = list(self.lineage)
                del shorter[index]
                self._try_lineages([shorter])

    def weaken_mutations(self) -> None:
        """Try each mutation weaker as a whole, and then weaker in each of its parameters alone."""
        for index, mutation in enumerate(self.lineage):
            names = list(MutatorSettings.members[mutation.mutator].neutral)
            self._weaken(index, names)
            if len(names) > 1:
                for name in names:
                    self._weaken(index, [name])

    def _weaken(self, index: int, names: list[str]) -> None:
        """Try these parameters of one mutation at every strength."""
        mutation = self.lineage[index]
        lineages = []
        for strength in self._strengths:
            weaker = weakened(mutation, strength).parameters
            parameters = mutation.parameters | {name: weaker[name] for name in names}
            lineage = list(self.lineage)
            lineage[index] = replace(mutation, parameters=parameters)
            lineages.append(lineage)
        self._try_lineages(lineages)

    def restore_tiles(self) -> None:
        """Try each tile of the image as the seed had it."""
        _, _, height, width = self._seed.shape
        for rows, columns in product(_tile_slices(height), _tile_slices(width)):
            restored = self.image.clone()
            restored[..., rows, columns] = self._seed[..., rows, columns]
            self._try_images(restored, references=self._seed)

    def fade(self) -> None:
        """Try what is left of the change at every strength."""
        best_so_far = replace(self._finding, image=to_host(self.image)[0])
        self._try_images(self._inspector.blend(best_so_far, self._strengths), references=self._seed)

    def _try_lineages(self, lineages: Sequence[Lineage]) -> None:
        images = self._inspector.replay(self._finding, lineages)
        # As in a campaign, the constraint compares an image with its seed under the same warp and condition.
        references = self._inspector.replay(self._finding, [_reference_part(lineage) for lineage in lineages])
        taken = self._try_images(images, references)
        if taken is not None:
            self.lineage = list(lineages[taken])

    def _try_images(self, images: Tensor, references: Tensor) -> int | None:
        """Take the best of these candidates if it is good enough, and return its index."""
        model = self._inspector.model
        labels = torch.full((len(images),), self._finding.label)
        allowed = satisfies(self._inspector.store.settings.constraint, images, references)
        verdict = judge(model.read(images), labels, allowed, model.tie)
        fails_alike = verdict.failed & (verdict.prediction == self._finding.prediction)
        changes = Distances.between(images, self._seed).l2 / 255
        changes[~fails_alike] = torch.inf
        best = int(changes.argmin())
        if changes[best] > self.change + 1e-6:
            return None
        self.image = images[best][None]
        self.change = float(changes[best])
        return best


def _reference_part(lineage: Lineage) -> Lineage:
    """The warp and the condition of a lineage, which are all that its reference has had."""
    return [mutation for mutation in lineage if MutatorSettings.members[mutation.mutator].changes_reference()]


def _tile_slices(side: int) -> list[slice]:
    edges = np.linspace(0, side, _TILES_PER_SIDE + 1).astype(int)
    return [slice(start, end) for start, end in pairwise(edges)]
