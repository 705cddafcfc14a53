"""The space of single mutations, which every mutating strategy draws from and applies in the same way."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzlens.mutators import Mutator, Target
from fuzzlens.settings.numbers import Drawn, Range, extremes
from fuzzlens.strategies.base import Allowance, Proposal, SearchContext
from fuzzlens.strategies.lineages import (
    FIRST_PARAMETER,
    OPERATOR,
    Lineages,
    Operator,
    blank_links,
    mutator_columns,
    operators_of,
)

_STRONG = (1.5, 4)  # the factors on a uniform draw that make it strong; most then reach the end of their range


class _Share(NamedTuple):
    """One mutator's part of a batch: which images, and their rows of parameters."""

    mutator: Mutator
    rows: slice
    parameters: np.ndarray


class MutationSpace:
    """A campaign's mutators, numbered in order. It draws, prices and applies mutations as links (see `lineages`)."""

    def __init__(self, context: SearchContext, mutators: Sequence[Mutator]) -> None:
        self._context = context
        self.mutators = mutators
        self.operators = [Operator(mutator.settings.name, mutator.names) for mutator in mutators]
        self.geometric = np.array([mutator.settings.kind == "geometric" for mutator in mutators], bool)
        self.conditions = np.array([mutator.settings.kind == "condition" for mutator in mutators], bool)
        # Those that say what they cost, since the others run no model.
        self._costly = [
            (number, mutator) for number, mutator in enumerate(mutators) if type(mutator).passes is not Mutator.passes
        ]
        self._most_parameters = max((len(mutator.names) for mutator in mutators), default=0)
        self.width = FIRST_PARAMETER + self._most_parameters

    def draw(self, rng: np.random.Generator, chosen: np.ndarray) -> np.ndarray:
        """A link for each chosen mutator number, with its parameters uniform over their settings."""
        links = blank_links(len(chosen), self._most_parameters)
        links[:, OPERATOR] = chosen
        for number, mutator in enumerate(self.mutators):
            rows = np.flatnonzero(chosen == number)
            links[rows, mutator_columns(len(mutator.names))] = mutator.draw(len(rows), rng)
        return links

    def draw_strong(self, rng: np.random.Generator, chosen: np.ndarray) -> np.ndarray:
        """Like `draw`, with most parameters at or near the strongest that their settings allow."""
        return self.scaled(self.draw(rng, chosen), rng.uniform(*_STRONG, len(chosen)))

    def scaled(self, links: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The links, with the same noise, `factors` times as far from changing nothing, within the settings."""
        scaled = links.copy()
        for number, mutator in enumerate(self.mutators):
            rows = np.flatnonzero(links[:, OPERATOR] == number)
            for name, neutral in mutator.settings.neutral.items():
                column = FIRST_PARAMETER + mutator.names.index(name)
                values = neutral + factors[rows] * (links[rows, column] - neutral)
                scaled[rows, column] = _nearest_allowed(getattr(mutator.settings, name), values)
        return scaled

    def strengths(self, links: np.ndarray) -> np.ndarray:
        """How far each link is from changing nothing, where the end of one parameter's range is 1 away."""
        squares = np.zeros(len(links))
        for number, mutator in enumerate(self.mutators):
            rows = np.flatnonzero(links[:, OPERATOR] == number)
            for name, neutral in mutator.settings.neutral.items():
                furthest = max(abs(end - neutral) for end in extremes(getattr(mutator.settings, name)))
                if furthest > 0:
                    offsets = links[rows, FIRST_PARAMETER + mutator.names.index(name)] - neutral
                    squares[rows] += (offsets / furthest) ** 2
        return np.sqrt(squares)

    def nudge(self, rng: np.random.Generator, links: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Links near these, which `draw` could have given too. `reach` is a share of each parameter's range."""
        nudged = links.copy()
        for number, mutator in enumerate(self.mutators):
            rows = np.flatnonzero(links[:, OPERATOR] == number)
            columns = mutator_columns(len(mutator.names))
            nudged[rows, columns] = mutator.nudge(links[rows, columns], reach[rows], rng)
        return nudged

    def moves(self, links: np.ndarray) -> np.ndarray:
        """Whether each link is a warp or a condition, and so takes the reference away from the seed."""
        return (self.geometric | self.conditions)[operators_of(links)]

    def holds_condition(self, lineages: Lineages) -> np.ndarray:
        """Whether each lineage has a condition among its links."""
        is_used = np.arange(lineages.links.shape[1]) < lineages.depth[:, None]
        is_condition = self.conditions[lineages.links[..., OPERATOR].astype(np.int64)]
        return (is_used & is_condition).any(1)

    def successors(self, lineages: Lineages) -> list[tuple[np.ndarray, np.ndarray]]:
        """The lineages that not every mutator may extend, as pairs of a `[batch]` mask and the mutators that may.

        The constraint does not bound a warp or a condition, so a lineage has at most one of each. The warp comes
        first, since its fill would otherwise be the one clear corner of a foggy picture.
        """
        under_condition = self.holds_condition(lineages)
        return [
            (lineages.moved & ~under_condition, np.flatnonzero(~self.geometric)),
            (under_condition, np.flatnonzero(~self.geometric & ~self.conditions)),
        ]

    def passes(self, links: np.ndarray) -> np.ndarray:
        """What each link costs in passes of the model, including the one that reads its result."""
        passes = np.ones(len(links), np.int64)
        for number, mutator in self._costly:
            rows = np.flatnonzero(links[:, OPERATOR] == number)
            passes[rows] += mutator.passes(links[rows, mutator_columns(len(mutator.names))])
        return passes

    def afford(self, links: np.ndarray, allowance: Allowance) -> np.ndarray:
        """The rows that the allowance pays for, sorted by mutator, so that each mutator's images are one slice."""
        count = allowance.affords(self.passes(links))
        return operators_of(links[:count]).argsort(kind="stable")

    def propose(
        self, parents: Tensor, references: Tensor, lineages: Lineages, slots: np.ndarray | None = None
    ) -> Proposal:
        """Apply each lineage's last link to its uint8 parent. The rows must come in the order that `afford` gives.

        `slots` says which of the `parents` and `references` belongs to each lineage. By default, they are in order.
        """
        links = lineages.last_links
        shares = self._shares(links)
        labels, device_slots, *tables = self._context.upload_together(
            self._context.labels[lineages.seed],
            np.arange(len(links)) if slots is None else slots,
            *(share.mutator.table(share.parameters, parents) for share in shares),
        )
        parents = parents.index_select(0, device_slots)
        references = references.index_select(0, device_slots)
        parts = []
        for (mutator, rows, parameters), table in zip(shares, tables, strict=True):
            target = Target.of(self._context.model, labels[rows])
            are_seeds = (lineages.depth[rows] == 1).all()  # and so their own references, which saves a second change
            own_references = None if are_seeds else references[rows]
            parts.append(mutator.mutate(parents[rows], parameters, target, own_references, table))
        return Proposal(
            images=torch.cat([part.images for part in parts]),
            references=torch.cat([part.references for part in parts]),
            labels=labels,
            lineages=lineages,
            passes=self.passes(links),
            parents=parents,
        )

    def _shares(self, links: np.ndarray) -> list[_Share]:
        """The share of each mutator that has one, in links that are sorted by mutator."""
        starts = np.searchsorted(operators_of(links), np.arange(len(self.mutators) + 1)).tolist()
        shares = []
        for number, mutator in enumerate(self.mutators):
            rows = slice(starts[number], starts[number + 1])
            if rows.start < rows.stop:
                shares.append(_Share(mutator, rows, links[rows, mutator_columns(len(mutator.names))]))
        return shares

    def propose_from_seeds(self, seeds: np.ndarray, links: np.ndarray) -> Proposal:
        """Apply one link to each of these rows of the seeds."""
        lineages = Lineages.of_one_link(seeds, links, self.moves(links))
        return self.propose(self._context.seeds, self._context.seeds, lineages, slots=seeds)

    def propose_with_pairs(
        self, seeds: np.ndarray, links: np.ndarray, first_links: np.ndarray, is_pair: np.ndarray
    ) -> Proposal:
        """Like `propose_from_seeds`, but where `is_pair` holds, the first link comes before. That must cost no pass."""
        parents = references = self._context.seeds
        slots = seeds
        rows = np.flatnonzero(is_pair)
        if len(rows):
            rows = rows[operators_of(first_links[rows]).argsort(kind="stable")]
            halfway = self.propose_from_seeds(seeds[rows], first_links[rows])
            device_seeds, device_rows = self._context.upload_together(seeds, rows)
            originals = self._context.seeds.index_select(0, device_seeds)
            references = originals.index_copy(0, device_rows, halfway.references)
            parents = originals.index_copy(0, device_rows, halfway.images)
            slots = np.arange(len(seeds))
        both_links = np.stack([np.where(is_pair[:, None], first_links, links), links], axis=1)
        moved = self.moves(both_links[:, 0]) | self.moves(links)
        lineages = Lineages(seeds, depth=1 + is_pair, moved=moved, links=both_links)
        return self.propose(parents, references, lineages, slots)


def _nearest_allowed(setting: Drawn, values: np.ndarray) -> np.ndarray:
    """For each value, the nearest that could be drawn for a parameter with this setting."""
    if isinstance(setting, Range):
        return values.round(0 if setting.is_whole else 4).clip(setting.low, setting.high)
    choices = np.atleast_1d(np.array(setting, float))
    return choices[np.abs(values[:, None] - choices).argmin(1)]
