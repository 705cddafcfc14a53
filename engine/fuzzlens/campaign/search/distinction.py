"""When two failures are one finding: those of one seed that differ little, and generated ones that look alike."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.records import Arrays, change_made_by
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.strategies import Operator
from fuzzlens.strategies.lineages import FIRST_PARAMETER, Lineages, operators_of

CLEARLY_CLOSER = 0.75  # a repeat at this share of a finding's distance from the seed takes its place
CLEARLY_MILDER = 0.9  # and so does one at this share of its severity, in a search for the mildest


class Distinction:
    """The `distinct` setting at work. A seed and a wrong class have one finding for each *kind* of failure.

    Under `class` there is one kind. Under `mutator` the last change of a lineage is its kind, and each pair of
    mutators that a survey tries together is a kind of its own.
    """

    def __init__(self, settings: CampaignSettings, operators: Sequence[Operator]) -> None:
        self._operators = operators
        changes = [change_made_by(operator.name) for operator in operators]
        # Operators that make the same change share the number of the first of them.
        self._kind_of_operator = np.array([changes.index(change) for change in changes], np.int64)
        self._by_mutator = settings.distinct == "mutator"
        self._is_survey = self._by_mutator and settings.strategy.seeks_weaknesses

    @property
    def kinds(self) -> int:
        mutators = len(self._operators)
        if self._is_survey:
            return mutators + mutators**2
        return mutators if self._by_mutator else 1

    @property
    def clearly_better(self) -> float:
        """The share of a finding's size below which a repeat takes its place."""
        return CLEARLY_MILDER if self._is_survey else CLEARLY_CLOSER

    def kinds_of(self, lineages: Lineages) -> np.ndarray:
        last = lineages.last_mutator
        if not self._by_mutator:
            return np.zeros_like(last)
        if not self._is_survey:
            return self._kind_of_operator[last]
        first = operators_of(lineages.links[:, 0])
        return np.where(lineages.depth == 1, last, (1 + first) * len(self._operators) + last)

    def sizes_of(self, lineages: Lineages, distances: np.ndarray) -> np.ndarray:
        """How large each change is: in a survey its severity if it has one, and else its distance from the seed."""
        if not self._is_survey:
            return distances
        total = np.zeros(len(distances), np.float32)
        for position in range(lineages.links.shape[1]):
            has_link = lineages.depth > position
            total[has_link] += self._severities(lineages.links[has_link, position])
        return np.where(np.isnan(total), distances, total)

    def _severities(self, links: np.ndarray) -> np.ndarray:
        """Each link's severity, or NaN if its mutator has none."""
        severities = np.full(len(links), np.nan)
        for number, operator in enumerate(self._operators):
            member = MutatorSettings.members[operator.name]
            rows = operators_of(links) == number
            if member.has_severity() and rows.any():
                columns = links[rows, FIRST_PARAMETER:].T
                severities[rows] = member.severity_of(dict(zip(operator.parameters, columns, strict=False)))
        return severities


NEAR = 0.05  # root-mean-square difference, as a share of the pixel range
_SKETCH_SIZE = 48
_NO_GROUP = -1


class NearDuplicateIndex:
    """Groups of images, each represented by its first member.

    A later image joins the nearest group of its own kind that is within `NEAR`, or else starts a new one.
    Distances are taken between *sketches*: random ±1 projections, which keep them to about a tenth at a fraction
    of the cost. Sketches are scaled so that a distance of 1 between them means `NEAR`.
    """

    def __init__(self, image_size: int, device: torch.device) -> None:
        signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), (image_size, _SKETCH_SIZE))
        self._projection = torch.from_numpy(signs).to(device)
        self._scale = np.float32(255 * NEAR * math.sqrt(image_size * _SKETCH_SIZE))
        self._sketches = np.empty((0, _SKETCH_SIZE), np.float32)  # a row for each group
        self._kinds = np.empty(0, np.int64)
        self._journalled = 0

    def groups(self, images: Tensor, kinds: np.ndarray) -> np.ndarray:
        """The group number of each uint8 image. Only images with the same value in `kinds` can share one."""
        centred = images.flatten(1).float() - 128
        sketches = (centred @ self._projection).cpu().numpy() / self._scale
        groups = np.full(len(kinds), _NO_GROUP)
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            known_groups = np.flatnonzero(self._kinds == kind)
            if len(known_groups):
                distances = _squared_distances(sketches[rows], self._sketches[known_groups])
                nearest = known_groups[distances.argmin(1)]
                groups[rows] = np.where(distances.min(1) < 1, nearest, _NO_GROUP)
        ungrouped = np.flatnonzero(groups == _NO_GROUP)
        if len(ungrouped):
            groups[ungrouped] = self._start_groups(sketches[ungrouped], kinds[ungrouped])
        return groups

    def _start_groups(self, sketches: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """New group numbers for the images of one batch. Each joins the group of the earliest image near it."""
        near = (_squared_distances(sketches, sketches) < 1) & (kinds[:, None] == kinds)
        np.fill_diagonal(near, True)
        earliest = near.argmax(1)
        while (earliest[earliest] != earliest).any():
            earliest = earliest[earliest]
        first_members, numbers = np.unique(earliest, return_inverse=True)
        numbers += len(self._kinds)
        self._sketches = np.concatenate([self._sketches, sketches[first_members]])
        self._kinds = np.concatenate([self._kinds, kinds[first_members]])
        return numbers

    def journal(self) -> tuple[Arrays, int]:
        """The groups that were started since the last call, and 0, since no group is ever dropped."""
        serials = np.arange(self._journalled, len(self._kinds))
        self._journalled = len(self._kinds)
        return {"serial": serials, "sketches": self._sketches[serials], "kinds": self._kinds[serials]}, 0

    def restore(self, journal: Sequence[Arrays]) -> None:
        self._sketches = np.concatenate([self._sketches, *(entries["sketches"] for entries in journal)])
        self._kinds = np.concatenate([self._kinds, *(entries["kinds"] for entries in journal)])
        self._journalled = len(self._kinds)


def _squared_distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    # Through torch: NumPy's matrix product would start a second pool of threads on the same cores.
    return torch.cdist(torch.from_numpy(these), torch.from_numpy(those)).square_().numpy()
