"""Which mutations of its lineage a finding needs: its cause, as opposed to its last step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.lineages import joint_cause, severity_of
from fuzzlens.mutators import Mutator, Target
from fuzzlens.oracle import judge, satisfies
from fuzzlens.records import Finding, Mutation
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.strategies import SearchContext

Positions = tuple[int, ...]  # of links in a lineage
Trial = tuple[Finding, Positions]  # a finding's seed under some of its links


class CauseFinder:
    """Shrinks the lineages of findings, by leaving out links for as long as the model makes the same mistake.

    Its passes are no part of the search: the budget does not pay for them, and the strategy does not see them.
    """

    def __init__(self, context: SearchContext, seed_ids: np.ndarray, constraint: ConstraintSettings) -> None:
        self._context = context
        self._seed_ids = seed_ids  # sorted
        self._constraint = constraint
        self._mutators: dict[str, Mutator] = {mutator.settings.name: mutator for mutator in context.mutators}

    def with_causes(self, findings: Sequence[Finding]) -> list[Finding]:
        """The findings, each with the links that it needs, their severity and its cause in words."""
        chains = [finding for finding in findings if len(finding.lineage) > 1 and self._can_replay(finding)]
        needed = self._find_single_links(chains)
        needed |= self._drop_links([finding for finding in chains if finding.id not in needed])
        described = []
        for finding in findings:
            last_link = (len(finding.lineage) - 1,)
            positions = needed.get(finding.id, last_link)
            links = [finding.lineage[position] for position in positions]
            # The cause of a last link is known more exactly, since it was worded with the image at hand.
            cause = finding.cause if positions == last_link else joint_cause(links)
            described.append(replace(finding, needed=positions, severity=total_severity(links), cause=cause))
        return described

    def _can_replay(self, finding: Finding) -> bool:
        return all(link.mutator in self._mutators for link in finding.lineage)

    def _find_single_links(self, findings: Sequence[Finding]) -> dict[int, Positions]:
        """By finding id, the latest link that gives the same failure by itself, where there is one."""
        trials = [(finding, (position,)) for finding in findings for position in range(len(finding.lineage))]
        return {finding.id: positions for finding, positions in self._those_that_fail(trials)}

    def _drop_links(self, findings: Sequence[Finding]) -> dict[int, Positions]:
        """By finding id, the links that are left when each has been left out in turn. No link is enough by itself."""
        needed = {finding.id: tuple(range(len(finding.lineage))) for finding in findings}
        for dropped in range(max(map(len, needed.values()), default=0)):
            trials = []
            for finding in findings:
                positions = needed[finding.id]
                if dropped in positions and len(positions) > 2:
                    trials.append((finding, tuple(position for position in positions if position != dropped)))
            for finding, positions in self._those_that_fail(trials):
                needed[finding.id] = positions
        return needed

    def _those_that_fail(self, trials: Sequence[Trial]) -> list[Trial]:
        """The trials whose images are valid, and get their finding's wrong class."""
        model = self._context.model
        batch_size = min(self._context.batch_size, model.batch_limit.size)
        failing = []
        for start in range(0, len(trials), batch_size):
            batch = trials[start : start + batch_size]
            labels = self._context.upload(np.array([finding.label for finding, _ in batch]))
            images, references = self._replay(batch, labels)
            judgement = judge(model.read(images), labels, satisfies(self._constraint, images, references), model.tie)
            wrong_classes = torch.where(judgement.failed, judgement.prediction, -1).tolist()
            for trial, wrong_class in zip(batch, wrong_classes, strict=True):
                if wrong_class == trial[0].prediction:
                    failing.append(trial)
        return failing

    def _replay(self, trials: Sequence[Trial], labels: Tensor) -> tuple[Tensor, Tensor]:
        """Each trial's uint8 image, and the reference that the constraint compares it with."""
        seed_rows = np.searchsorted(self._seed_ids, [finding.seed_id for finding, _ in trials])
        images = self._context.seeds.index_select(0, self._context.upload(seed_rows))
        references = images.clone()
        lineages = [[finding.lineage[position] for position in positions] for finding, positions in trials]
        for depth in range(max(map(len, lineages))):
            links = {row: lineage[depth] for row, lineage in enumerate(lineages) if depth < len(lineage)}
            for name, mutator in self._mutators.items():
                own = {row: link for row, link in links.items() if link.mutator == name}
                if not own:
                    continue
                rows = self._context.upload(np.array(list(own)))
                keys = [link.key for link in own.values()]
                parameters = mutator.rows_for(keys, [link.parameters for link in own.values()])
                target = Target.of(self._context.model, labels[rows])
                mutants = mutator.mutate(images[rows], parameters, target, references[rows] if depth else None)
                images[rows] = mutants.images
                references[rows] = mutants.references
        return images, references


def total_severity(links: Sequence[Mutation]) -> float | None:
    """The sum of the links' severities, or None if one of them has none."""
    total = 0.0
    for link in links:
        severity = severity_of(link)
        if severity is None:
            return None
        total += severity
    return round(total, 4)
