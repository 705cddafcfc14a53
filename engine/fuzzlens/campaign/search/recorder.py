"""Turning failures into findings: the best so far of each that is distinct."""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.lineages import cause_of, lineage_text
from fuzzlens.campaign.search.distinction import Distinction, NearDuplicateIndex
from fuzzlens.campaign.search.failure_table import Candidates, FailureTable
from fuzzlens.models.outputs import top_five
from fuzzlens.models.pixels import to_host
from fuzzlens.models.transfers import download
from fuzzlens.oracle import Distances, Referee
from fuzzlens.records import NO_SEED, Arrays, Finding, NonFinite, Progress, Verdict
from fuzzlens.strategies import Operator, Outcome, Proposal

MAX_FINDINGS = 200_000  # superseded findings count too
MAX_PICTURE_BYTES = 2**32
MAX_NON_FINITE = 48


class FindingRecorder:
    """Keeps the failures that are new or better, asks the referee about them, and holds them until a commit.

    The *referee* is a second model, which confirms a failure if it still sees the expected class in the image.
    It is slow, so it is asked only about failures that could become findings.

    Generated images have no seeds. For them, a group of near-duplicates stands in for a seed.

    The seeds and the proposals that it is given are on the host.
    """

    def __init__(
        self,
        seeds: Tensor,
        seed_ids: np.ndarray,
        operators: list[Operator],
        classes: int,
        referee: Referee | None,
        distinction: Distinction,
    ) -> None:
        self._seeds = seeds
        self._seed_ids = seed_ids
        self._operators = operators
        self._classes = classes
        self._referee = referee
        image_bytes = seeds.shape[1:].numel()
        self.limit = min(MAX_FINDINGS, MAX_PICTURE_BYTES // (2 * image_bytes))  # an image and its reference each
        self._distinction = distinction
        self.table = FailureTable(classes, distinction.kinds, distinction.clearly_better)
        self.near_duplicates = None if len(seeds) else NearDuplicateIndex(image_bytes, seeds.device)
        self._is_broken = np.zeros(len(seeds), bool)
        self._last_id = 0
        self._unsaved_findings: list[Finding] = []
        self._unsaved_supersessions: list[tuple[int, int]] = []
        self._unsaved_non_finite: list[NonFinite] = []

    @property
    def full(self) -> bool:
        return self._last_id >= self.limit

    @property
    def seeds_broken(self) -> int:
        """The number of seeds with a confirmed finding or, if there is no referee, with any finding."""
        return int(np.count_nonzero(self._is_broken))

    def record(self, proposal: Proposal, outcome: Outcome, before: Progress) -> int:
        """Enter a batch's failures, given the totals `before` it. Returns how many images the referee read."""
        self._keep_non_finite(proposal, outcome, before)
        failed_rows = np.flatnonzero(outcome.failed)
        if len(failed_rows) == 0:
            return 0

        seeds, change = self._seeds_and_distances(proposal, outcome, failed_rows)
        lineages = proposal.lineages[failed_rows]
        kinds = self._distinction.kinds_of(lineages)
        sizes = self._distinction.sizes_of(lineages, change)
        table_rows = self.table.count_failures(seeds, outcome.prediction[failed_rows], kinds)
        could_win = self.table.is_clearly_closer(table_rows, sizes)
        if self._referee:
            could_win |= ~self.table.columns["confirmed"][table_rows]
        if not could_win.any():
            return 0

        candidates = self._ask_referee(
            proposal, failed_rows[could_win], table_rows[could_win], change[could_win], sizes[could_win]
        )
        winners = self.table.winners(candidates)
        if len(winners):
            finding_ids = self._last_id + 1 + np.arange(len(winners))
            self._last_id += len(winners)
            mutators = proposal.lineages.last_mutator[winners.batch_row]
            self._unsaved_supersessions += self.table.set_findings(winners, finding_ids, mutators)
            self._unsaved_findings += self._to_findings(winners, finding_ids, proposal, outcome, before)
            self._mark_broken(winners.table_row)
        return len(candidates) if self._referee else 0

    def _keep_non_finite(self, proposal: Proposal, outcome: Outcome, before: Progress) -> None:
        """Keep the first few images on which the model gave NaN or infinity."""
        room = max(0, MAX_NON_FINITE - before.non_finite)
        rows = np.flatnonzero(outcome.non_finite)[:room]
        if len(rows) == 0:
            return
        images = to_host(_take(proposal.images, rows))
        labels = _take(proposal.labels, rows).tolist()
        for row, image, label in zip(rows.tolist(), images, labels, strict=True):
            record = NonFinite(
                input=before.inputs + row + 1,
                seed_id=self._seed_id(proposal.lineages.seed[row]),
                label=label,
                lineage=lineage_text(proposal.lineages.mutations(row, self._operators)),
                image=image,
            )
            self._unsaved_non_finite.append(record)

    def _seed_id(self, seed_row: int) -> int:
        return NO_SEED if seed_row == NO_SEED else int(self._seed_ids[seed_row])

    def _seeds_and_distances(
        self, proposal: Proposal, outcome: Outcome, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each failure's seed and its L2 distance from it. A generated image gets its group's number and zero."""
        images = _take(proposal.images, rows)
        if self.near_duplicates:
            labels = _take(proposal.labels, rows).numpy()
            class_pairs = labels * self._classes + outcome.prediction[rows]
            return self.near_duplicates.groups(images, class_pairs), np.zeros(len(rows), np.float32)
        seeds = proposal.lineages.seed[rows]
        distances = Distances.between(images, _take(self._seeds, seeds))
        return seeds, distances.l2.numpy() / 255

    def _ask_referee(
        self, proposal: Proposal, batch_rows: np.ndarray, table_rows: np.ndarray, change: np.ndarray, sizes: np.ndarray
    ) -> Candidates:
        if self._referee is None:
            predictions = np.zeros(len(batch_rows))
            confidences = np.zeros(len(batch_rows))
            confirmed = np.zeros(len(batch_rows), bool)
        else:
            labels = _take(proposal.labels, batch_rows)
            prediction, confidence = self._referee.opinion(_take(proposal.images, batch_rows), labels)
            opinion = download({"prediction": prediction, "confidence": confidence})
            predictions = opinion["prediction"].numpy()
            confidences = opinion["confidence"].numpy()
            confirmed = self._referee.calibration.confirms(labels.numpy(), confidences)
        return Candidates(
            batch_row=batch_rows,
            table_row=table_rows,
            change=change,
            size=sizes,
            referee_prediction=predictions,
            referee_confidence=confidences,
            confirmed=confirmed,
        )

    def _to_findings(
        self, winners: Candidates, finding_ids: np.ndarray, proposal: Proposal, outcome: Outcome, before: Progress
    ) -> list[Finding]:
        """The records to store."""
        rows = winners.batch_row
        own_images = _take(proposal.images, rows)
        own_references = _take(proposal.references, rows)
        distances = Distances.between(own_images, own_references)
        parents = own_references if proposal.parents is None else _take(proposal.parents, rows)
        lightenings = (own_images.float() - parents).mean((1, 2, 3))
        l0, linf, l2, lightening = torch.stack([distances.l0, distances.linf, distances.l2, lightenings]).tolist()
        images = to_host(own_images)
        references = to_host(own_references)
        labels = _take(proposal.labels, rows).tolist()
        tops = top_five(torch.from_numpy(outcome.logits[rows]))
        keys = self.table.columns["key"][winners.table_row]

        findings = []
        for index, row in enumerate(rows.tolist()):
            lineage = proposal.lineages.mutations(row, self._operators)
            verdict = self._verdict(labels[index], winners.confirmed[index])
            _, confidence = tops[index][0]
            x, y = outcome.place[row].tolist()
            finding = Finding(
                id=int(finding_ids[index]),
                pair=int(keys[index]),
                input=before.inputs + row + 1,
                seed_id=self._seed_id(proposal.lineages.seed[row]),
                label=labels[index],
                prediction=int(outcome.prediction[row]),
                confidence=confidence,
                margin=float(outcome.margin[row]),
                verdict=verdict,
                referee_verdict=verdict,
                referee_prediction=int(winners.referee_prediction[index]) if self._referee else None,
                referee_confidence=float(winners.referee_confidence[index]) if self._referee else None,
                l0=int(l0[index]),
                linf=linf[index] / 255,
                l2=l2[index] / 255,
                change=float(winners.change[index]),
                lineage=lineage,
                cause=cause_of(lineage[-1], lightening[index]),
                image=images[index],
                reference=references[index] if proposal.lineages.moved[row] else None,
                peer_predictions=outcome.answers[row].tolist(),
                top=tops[index],
                x=x,
                y=y,
            )
            findings.append(finding)
        return findings

    def _verdict(self, label: int, confirmed: bool) -> Verdict:
        if self._referee is None or label in self._referee.calibration.unjudged:
            return "unchecked"
        return "confirmed" if confirmed else "doubtful"

    def _mark_broken(self, table_rows: np.ndarray) -> None:
        if self.near_duplicates:
            return
        if self._referee:
            table_rows = table_rows[self.table.columns["confirmed"][table_rows]]
        self._is_broken[self.table.seeds_of(table_rows)] = True

    def drain(self) -> tuple[list[Finding], list[tuple[int, int]], list[tuple[int, int]]]:
        """The findings, supersessions and repeat counts since the last call, as a `CommitBatch` holds them."""
        findings = self._unsaved_findings
        supersessions = self._unsaved_supersessions
        self._unsaved_findings = []
        self._unsaved_supersessions = []
        return findings, supersessions, self.table.drain_repeats()

    def drain_non_finite(self) -> list[NonFinite]:
        records = self._unsaved_non_finite
        self._unsaved_non_finite = []
        return records

    def restore(self, pairs: Arrays) -> None:
        """Carry on from a table's stored columns."""
        self.table.columns = pairs
        self._last_id = int(pairs["finding"].max(initial=0))
        self._mark_broken(np.arange(len(self.table)))


def _take(batch: Tensor, rows: np.ndarray) -> Tensor:
    return batch.index_select(0, torch.from_numpy(rows))
