"""What makes two failures of one seed with one wrong class different findings, and which of two repeats is better."""

from collections.abc import Sequence

import numpy as np

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.records import change_made_by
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
