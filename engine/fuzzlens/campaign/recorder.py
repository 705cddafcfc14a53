"""Turning failures into findings: one per (seed, wrong class), the best so far."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.near_duplicates import NearDuplicateIndex
from fuzzlens.models.outputs import top_five
from fuzzlens.models.pixels import to_host
from fuzzlens.oracle import Distances, Referee
from fuzzlens.presentation.lineages import cause_of, lineage_text
from fuzzlens.records import Arrays, Finding, NonFinite, Progress, Verdict
from fuzzlens.strategies import Operator, Outcome, Proposal

CLEARLY_CLOSER = 0.75
MAX_FINDINGS, MAX_PICTURE_BYTES, MAX_NON_FINITE = 200_000, 2**32, 48  # superseded findings count too


@dataclass(frozen=True)
class _Candidates:
    """Failures of one batch, as parallel arrays. `opinion` and `support` are the referee's."""

    row: np.ndarray  # in the batch
    pair: np.ndarray  # in the ledger
    change: np.ndarray
    opinion: np.ndarray
    support: np.ndarray
    confirmed: np.ndarray

    def __getitem__(self, picks: np.ndarray) -> "_Candidates":
        return _Candidates(*(column[picks] for column in vars(self).values()))


class FindingRecorder:
    """A table with a row per pair that has failed, sorted by `seed row · classes + wrong class`.

    With no seeds, the images are generated, and a group of near-duplicates stands in for a seed.
    A repeat supersedes its pair's finding if it is confirmed and that one is not, or if its verdict is the same and
    it is clearly closer to the seed. The referee sees only the failures that could do either.
    """

    _BLANK: ClassVar[dict[str, np.generic]] = {
        "key": np.int64(0),
        "finding": np.int64(0),
        "failures": np.int64(0),
        "change": np.float32("inf"),
        "confirmed": np.False_,
        "mutator": np.int64(0),
    }

    def __init__(
        self, seeds: Tensor, seed_ids: np.ndarray, operators: list[Operator], classes: int, referee: Referee | None
    ) -> None:
        self._seeds, self._operators, self._classes, self._referee = seeds, operators, classes, referee
        self._seed_ids = np.append(seed_ids, -1)  # so that a generated image's row of −1 gives an id of −1
        self.lookalikes = None if len(seeds) else NearDuplicateIndex(seeds.shape[1:].numel(), seeds.device)
        self.pairs: Arrays = {name: np.empty(0, blank.dtype) for name, blank in self._BLANK.items()}
        self._findings: list[Finding] = []
        self._superseded: list[tuple[int, int]] = []
        self._touched: list[np.ndarray] = []
        self._non_finite: list[NonFinite] = []
        self._broken, self._last_id = np.zeros(len(seeds), bool), 0
        self.limit = min(MAX_FINDINGS, MAX_PICTURE_BYTES // (2 * seeds.shape[1:].numel()))

    @property
    def full(self) -> bool:
        return self._last_id >= self.limit

    @property
    def seeds_broken(self) -> int:
        """Seeds with a confirmed finding; with no referee, with any."""
        return int(np.count_nonzero(self._broken))

    def restore(self, pairs: Arrays) -> None:
        self.pairs, self._last_id = pairs, int(pairs["finding"].max(initial=0))
        self._mark_broken(slice(None))

    def _mark_broken(self, pairs: np.ndarray | slice) -> None:
        if not self.lookalikes:
            counted = self.pairs["confirmed"][pairs] | (self._referee is None)
            self._broken[self.pairs["key"][pairs][counted] // self._classes] = True

    def record(self, proposal: Proposal, outcome: Outcome, before: Progress) -> int:
        """Enter a batch's failures. Returns how many went to the referee."""
        if len(rows := np.flatnonzero(outcome.non_finite)[: max(0, MAX_NON_FINITE - before.non_finite)]):
            self._keep_non_finite(proposal, rows, before.inputs)
        rows = np.flatnonzero(outcome.failed)
        if len(rows) == 0:
            return 0
        origins, change = self._origins(proposal, outcome, rows)
        pairs = self._count(origins * self._classes + outcome.prediction[rows])
        hopeful = change < CLEARLY_CLOSER * self.pairs["change"][pairs]
        if self._referee:
            hopeful |= ~self.pairs["confirmed"][pairs]
        if not hopeful.any():
            return 0
        rows = rows[hopeful]
        winners = self._winners(_Candidates(rows, pairs[hopeful], change[hopeful], *self._consult(proposal, rows)))
        if len(winners.row):
            self._file(winners, proposal, outcome, before.inputs)
            self._mark_broken(winners.pair)
        return len(rows) if self._referee else 0

    def _keep_non_finite(self, proposal: Proposal, rows: np.ndarray, before: int) -> None:
        images, labels = to_host(_take(proposal.images, rows)), _take(proposal.labels, rows).tolist()
        for row, image, label in zip(rows.tolist(), images, labels, strict=True):
            seed, lineage = (
                self._seed_ids[proposal.lineages.seed[row]],
                proposal.lineages.mutations(row, self._operators),
            )
            self._non_finite.append(NonFinite(before + row + 1, int(seed), label, lineage_text(lineage), image))

    def drain_non_finite(self) -> list[NonFinite]:
        drained, self._non_finite = self._non_finite, []
        return drained

    def _origins(self, proposal: Proposal, outcome: Outcome, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each failure's seed and its distance from it; for a generated one, its group of lookalikes and zero."""
        images, seeds = _take(proposal.images, rows), proposal.lineages.seed[rows]
        if self.lookalikes:
            kinds = _take(proposal.labels, rows).cpu().numpy() * self._classes + outcome.prediction[rows]
            return self.lookalikes.groups(images, kinds), np.zeros(len(rows), np.float32)
        return seeds, Distances.between(images, _take(self._seeds, seeds)).l2.cpu().numpy() / 255

    def _count(self, keys: np.ndarray) -> np.ndarray:
        """Add one failure per key, and return the keys' rows."""
        unique = np.unique(keys)
        places = np.searchsorted(self.pairs["key"], unique)
        new = places == np.searchsorted(self.pairs["key"], unique, side="right")
        if new.any():
            values: dict[str, Any] = {**self._BLANK, "key": unique[new]}
            self.pairs = {name: np.insert(column, places[new], values[name]) for name, column in self.pairs.items()}
        pairs = np.searchsorted(self.pairs["key"], keys)
        np.add.at(self.pairs["failures"], pairs, 1)
        self._touched.append(unique)
        return pairs

    def _consult(self, proposal: Proposal, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self._referee is None:
            return np.zeros(len(rows)), np.zeros(len(rows)), np.zeros(len(rows), bool)
        answers = self._referee.opinion(_take(proposal.images, rows), _take(proposal.labels, rows))
        opinion, support = (answer.cpu().numpy() for answer in answers)
        return opinion, support, support >= self._referee.confidence

    def _winners(self, candidates: _Candidates) -> _Candidates:
        """Each pair's best candidate, if it beats the pair's finding, in batch order."""
        ranked = candidates[np.lexsort((candidates.change, ~candidates.confirmed, candidates.pair))]
        best = ranked[np.unique(ranked.pair, return_index=True)[1]]
        was_confirmed = self.pairs["confirmed"][best.pair]
        closer = best.change < CLEARLY_CLOSER * self.pairs["change"][best.pair]
        winners = best[np.where(best.confirmed == was_confirmed, closer, best.confirmed)]
        return winners[winners.row.argsort()]

    def _file(self, winners: _Candidates, proposal: Proposal, outcome: Outcome, before: int) -> None:
        rows, lineages = winners.row, proposal.lineages[winners.row]
        ids, self._last_id = self._last_id + 1 + np.arange(len(rows)), self._last_id + len(rows)
        old = self.pairs["finding"][winners.pair]
        self._superseded += zip(old[old > 0].tolist(), ids[old > 0].tolist(), strict=True)
        current = {"finding": ids, "change": winners.change, "confirmed": winners.confirmed}
        for name, column in {**current, "mutator": lineages.last_mutator}.items():
            self.pairs[name][winners.pair] = column

        images, references = _take(proposal.images, rows), _take(proposal.references, rows)
        l0, linf, l2 = torch.stack(list(vars(Distances.between(images, references)).values())).tolist()
        tops, places = top_five(torch.from_numpy(outcome.logits[rows])), outcome.place[rows].tolist()
        chains = [lineages.mutations(i, self._operators) for i in range(len(rows))]
        pictures, moved_seeds, labels = to_host(images), to_host(references), _take(proposal.labels, rows).tolist()
        self._findings += [
            Finding(
                id=int(ids[i]),
                pair=int(self.pairs["key"][winners.pair[i]]),
                input=before + row + 1,
                seed_id=int(self._seed_ids[lineages.seed[i]]),
                label=labels[i],
                prediction=int(outcome.prediction[row]),
                confidence=tops[i][0][1],
                margin=float(outcome.margin[row]),
                verdict=self._verdict(winners.confirmed[i]),
                referee_prediction=int(winners.opinion[i]) if self._referee else None,
                referee_confidence=float(winners.support[i]) if self._referee else None,
                l0=int(l0[i]),
                linf=linf[i] / 255,
                l2=l2[i] / 255,
                change=float(winners.change[i]),
                lineage=chains[i],
                image=pictures[i],
                reference=moved_seeds[i] if lineages.moved[i] else None,
                peer_predictions=outcome.answers[row].tolist(),
                top=tops[i],
                cause=cause_of(chains[i][-1]),
                x=places[i][0],
                y=places[i][1],
                referee_verdict=self._verdict(winners.confirmed[i]),
            )
            for i, row in enumerate(rows.tolist())
        ]

    def _verdict(self, confirmed: bool) -> Verdict:
        if self._referee is None:
            return "unchecked"
        return "confirmed" if confirmed else "doubtful"

    def drain(self) -> tuple[list[Finding], list[tuple[int, int]], list[tuple[int, int]]]:
        """The findings, supersessions and repeat counts since the last call, as a `CommitBatch` holds them."""
        keys = np.unique(np.concatenate([np.empty(0, np.int64), *self._touched]))
        failures = self.pairs["failures"][np.searchsorted(self.pairs["key"], keys)]
        drained = self._findings, self._superseded, list(zip(keys.tolist(), (failures - 1).tolist(), strict=True))
        self._findings, self._superseded, self._touched = [], [], []
        return drained


def _take(batch: Tensor, rows: np.ndarray) -> Tensor:
    return batch.index_select(0, torch.from_numpy(rows).to(batch.device))
