"""The table that tells a new failure from a repeat of an earlier one."""

from dataclasses import dataclass

import numpy as np

from fuzzlens.campaign.search.distinction import CLEARLY_CLOSER
from fuzzlens.records import Arrays

NO_FINDING = 0

_NEW_ROW: dict[str, np.generic] = {
    "key": np.int64(0),
    "finding": np.int64(NO_FINDING),  # the id of the best failure so far, which the last three columns describe
    "failures": np.int64(0),
    "change": np.float32("inf"),  # as `Candidates.size`
    "confirmed": np.False_,
    "mutator": np.int64(0),
}


@dataclass(frozen=True)
class Candidates:
    """Failures of one batch that might become findings, as parallel arrays."""

    batch_row: np.ndarray
    table_row: np.ndarray
    change: np.ndarray  # the L2 distance from the seed
    size: np.ndarray  # what repeats are compared by: the same, or a severity
    referee_prediction: np.ndarray
    referee_confidence: np.ndarray
    confirmed: np.ndarray

    def __len__(self) -> int:
        return len(self.batch_row)

    def __getitem__(self, picks: np.ndarray) -> "Candidates":
        return Candidates(**{name: column[picks] for name, column in vars(self).items()})


class FailureTable:
    """A row for each pair of seed and wrong class that has occurred, sorted by the pair's key.

    Where there are several `kinds` of failure (see `Distinction`), a pair has a row and a key for each of them.
    """

    def __init__(self, classes: int, kinds: int = 1, clearly_better: float = CLEARLY_CLOSER) -> None:
        self._classes = classes
        self._kinds = kinds
        self._clearly_better = clearly_better
        self.columns: Arrays = {name: np.empty(0, value.dtype) for name, value in _NEW_ROW.items()}
        self._changed_keys: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self.columns["key"])

    @property
    def confirmed_count(self) -> int:
        return int(np.count_nonzero(self.columns["confirmed"]))

    def seeds_of(self, rows: np.ndarray) -> np.ndarray:
        return self.columns["key"][rows] // (self._classes * self._kinds)

    def count_failures(self, seeds: np.ndarray, predictions: np.ndarray, kinds: np.ndarray | int = 0) -> np.ndarray:
        """Add one failure for each seed and wrong class given. Returns the row of each."""
        keys = (seeds * self._classes + predictions) * self._kinds + kinds
        distinct_keys = np.unique(keys)
        self._insert_missing(distinct_keys)
        self._changed_keys.append(distinct_keys)
        rows = np.searchsorted(self.columns["key"], keys)
        np.add.at(self.columns["failures"], rows, 1)
        return rows

    def _insert_missing(self, keys: np.ndarray) -> None:
        places = np.searchsorted(self.columns["key"], keys)
        missing = places == np.searchsorted(self.columns["key"], keys, side="right")
        if not missing.any():
            return
        is_new = np.insert(np.zeros(len(self), bool), places[missing], True)
        is_old = ~is_new
        for name, column in self.columns.items():
            longer = np.full(len(is_new), _NEW_ROW[name], column.dtype)
            longer[is_old] = column
            self.columns[name] = longer
        self.columns["key"][is_new] = keys[missing]

    def is_clearly_closer(self, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Whether failures of these sizes are clearly closer to their seeds than the rows' findings."""
        return sizes < self._clearly_better * self.columns["change"][rows]

    def winners(self, candidates: Candidates) -> Candidates:
        """Each pair's best candidate, if it beats the pair's finding, in the order of the batch.

        A confirmed failure beats one that is not. Between two with the same verdict, the clearly closer one wins.
        """
        best_first = np.lexsort((candidates.size, ~candidates.confirmed, candidates.table_row))
        ranked = candidates[best_first]
        _, first_of_each_pair = np.unique(ranked.table_row, return_index=True)
        best = ranked[first_of_each_pair]

        same_verdict = best.confirmed == self.columns["confirmed"][best.table_row]
        closer = self.is_clearly_closer(best.table_row, best.size)
        winners = best[np.where(same_verdict, closer, best.confirmed)]
        return winners[winners.batch_row.argsort()]

    def set_findings(self, winners: Candidates, finding_ids: np.ndarray, mutators: np.ndarray) -> list[tuple[int, int]]:
        """Make the winners their pairs' findings. Returns (old id, new id) for each finding that is superseded."""
        rows = winners.table_row
        old_ids = self.columns["finding"][rows]
        self.columns["finding"][rows] = finding_ids
        self.columns["change"][rows] = winners.size
        self.columns["confirmed"][rows] = winners.confirmed
        self.columns["mutator"][rows] = mutators
        had_finding = old_ids != NO_FINDING
        return list(zip(old_ids[had_finding].tolist(), finding_ids[had_finding].tolist(), strict=True))

    def drain_repeats(self) -> list[tuple[int, int]]:
        """The key and the number of repeats of each pair that has failed since the last call."""
        if not self._changed_keys:
            return []
        keys = np.unique(np.concatenate(self._changed_keys))
        self._changed_keys = []
        repeats = self.columns["failures"][np.searchsorted(self.columns["key"], keys)] - 1
        return list(zip(keys.tolist(), repeats.tolist(), strict=True))

    def state(self) -> Arrays:
        return {name: column.copy() for name, column in self.columns.items()}
