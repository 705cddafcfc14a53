"""A campaign's counts, with a person's reviews in place of the referee's verdicts.

A worker knows nothing of reviews, so the totals that it stores are those of an unreviewed run. Every count that is
shown is such a total plus the `Correction`s that are worked out here. With no review there are none, and no finding
is read.

A finding *counts* if it is confirmed or, in a run with no referee, unless a person has rejected it.
"""

import sqlite3
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fuzzlens.campaign.selection import VERDICT, Selection, mutators_column, names_in
from fuzzlens.records import NO_SEED, Progress

Total = Literal["findings", "confirmed", "seeds_broken"]

_REVIEWED = "FROM findings INDEXED BY reviewed WHERE review IS NOT NULL AND superseded_by IS NULL"
_FINDINGS_OF_REVIEWED_PAIRS = f"""
SELECT input, seed_id, pair, verdict, review, superseded_by, mutators FROM findings
WHERE pair IN (SELECT pair {_REVIEWED}) ORDER BY id
"""
# For each seed with a reviewed finding: the first input that broke it, in all its pairs and in the unreviewed ones.
# The parameter is the verdict with which the worker counts a seed as broken.
_FIRST_BREAKS = f"""
SELECT
    seed_id,
    min(input) FILTER (WHERE verdict = :counted) AS in_any_pair,
    min(input) FILTER (WHERE verdict = :counted AND pair NOT IN (SELECT pair {_REVIEWED})) AS in_unreviewed_pairs
FROM findings WHERE seed_id IN (SELECT seed_id {_REVIEWED} AND seed_id != {NO_SEED}) GROUP BY seed_id
"""


@dataclass(frozen=True)
class Counts:
    """The counts of some of a campaign's current findings.

    Attributes:
        listed: all of them, as the Gallery and the exports list them.
        doubtful: those that a person rejected, and those that the referee doubts and nobody has reviewed.
        seeds_broken: the seeds with a finding that counts.
        waiting: those that a slow referee has yet to judge.
        unchecked: those that no referee will judge, as there is none or it cannot judge their class.
    """

    refereed: bool
    listed: int
    confirmed: int
    doubtful: int
    seeds_broken: int
    waiting: int = 0
    unchecked: int = 0

    @property
    def findings(self) -> int:
        """As `Progress.findings`: with no referee, it leaves out those that a person rejected."""
        return self.listed if self.refereed else self.listed - self.doubtful

    @property
    def counted(self) -> int:
        """The findings that count, which is the number in headlines and in the gate."""
        return self.confirmed if self.refereed else self.listed - self.doubtful


@dataclass(frozen=True)
class Correction:
    """What reviews add to one total, from one input on. `mutators` is the stored lineage of the finding concerned."""

    total: Total
    amount: int
    input: int
    mutators: str = ""


def count(db: sqlite3.Connection, selection: Selection, *, refereed: bool) -> Counts:
    where, parameters = selection.where()
    counts = f"{VERDICT} = 'confirmed'" if refereed else f"{VERDICT} != 'doubtful'"
    query = f"""
    SELECT
        count(*) AS listed,
        count(*) FILTER (WHERE {VERDICT} = 'confirmed') AS confirmed,
        count(*) FILTER (WHERE {VERDICT} = 'doubtful') AS doubtful,
        count(*) FILTER (WHERE {VERDICT} = 'waiting') AS waiting,
        count(*) FILTER (WHERE {VERDICT} = 'unchecked') AS unchecked,
        count(DISTINCT seed_id) FILTER (WHERE {counts} AND seed_id != {NO_SEED}) AS seeds_broken
    FROM findings NOT INDEXED WHERE {where}
    """
    return Counts(refereed=refereed, **db.execute(query, parameters).fetchone())


def corrections(db: sqlite3.Connection, *, refereed: bool) -> list[Correction]:
    """All that the reviews change in the stored totals."""
    if db.execute(f"SELECT id {_REVIEWED} LIMIT 1").fetchone() is None:
        return []
    by_pair: dict[int, list[sqlite3.Row]] = defaultdict(list)
    for row in db.execute(_FINDINGS_OF_REVIEWED_PAIRS):
        by_pair[row["pair"]].append(row)

    found = []
    accepted_at: dict[int, list[int]] = defaultdict(list)  # by seed, the inputs at which its real findings count
    for history in by_pair.values():
        of_pair = _correct_pair(history, refereed=refereed)
        found += of_pair
        for correction in of_pair:
            if correction.total == "confirmed" and correction.amount > 0:
                accepted_at[history[0]["seed_id"]].append(correction.input)
    for seed in db.execute(_FIRST_BREAKS, {"counted": "confirmed" if refereed else "unchecked"}):
        found += _correct_seed(seed, accepted_at[seed["seed_id"]])
    return found


def _correct_pair(history: Sequence[sqlite3.Row], *, refereed: bool) -> list[Correction]:
    """Take out the finding that the worker counts for a seed and wrong class, and put in the reviewed ones.

    `history` is all of the pair's findings, oldest first. The worker counts the last.
    """
    first_input = history[0]["input"]
    confirmed_input = next((row["input"] for row in history if row["verdict"] == "confirmed"), None)
    workers_choice = history[-1]["mutators"]
    found = [Correction("findings", -1, first_input, workers_choice)]
    if confirmed_input is not None:
        found.append(Correction("confirmed", -1, confirmed_input, workers_choice))
    for row in history:
        if row["superseded_by"] is not None:
            continue
        is_real = row["review"] == "confirmed"
        if is_real or refereed:
            found.append(Correction("findings", 1, first_input, row["mutators"]))
        if is_real:
            found.append(Correction("confirmed", 1, confirmed_input or row["input"], row["mutators"]))
    return found


def _correct_seed(seed: sqlite3.Row, accepted_at: Sequence[int]) -> list[Correction]:
    """`seed` is a row of `_FIRST_BREAKS`, and `accepted_at` the inputs of its findings that were marked as real."""
    found = []
    if seed["in_any_pair"] is not None:
        found.append(Correction("seeds_broken", -1, seed["in_any_pair"]))
    breaks = [number for number in (*accepted_at, seed["in_unreviewed_pairs"]) if number is not None]
    if breaks:
        found.append(Correction("seeds_broken", 1, min(breaks)))
    return found


def corrected(curve: Iterable[Progress], changes: Iterable[Correction]) -> list[Progress]:
    """Stored totals, oldest first, as they stand after the reviews."""
    waiting = sorted(changes, key=lambda correction: correction.input, reverse=True)
    if not waiting:
        return list(curve)
    sums: Counter[Total] = Counter()
    points = []
    for point in curve:
        while waiting and waiting[-1].input <= point.inputs:
            correction = waiting.pop()
            sums[correction.total] += correction.amount
        reviewed = replace(
            point,
            findings=point.findings + sums["findings"],
            confirmed=point.confirmed + sums["confirmed"],
            seeds_broken=point.seeds_broken + sums["seeds_broken"],
        )
        points.append(reviewed)
    return points


def mutator_correction(changes: Iterable[Correction], total: Total, mutator: str) -> int:
    """What reviews add to a total of the findings whose lineage ends with this mutator."""
    ending = mutators_column([mutator])
    return sum(change.amount for change in changes if change.total == total and change.mutators.endswith(ending))


_CURRENT = "FROM findings NOT INDEXED WHERE superseded_by IS NULL"
_CONFIRMED = f"{_CURRENT} AND {VERDICT} = 'confirmed'"
# For each total, the inputs at which it rises by one. A pair has one current finding, unless a person reviewed several.
_RISES = {
    "findings": f"""
        SELECT first_input FROM (SELECT pair {_CURRENT})
        JOIN (SELECT pair, min(input) AS first_input FROM findings GROUP BY pair) USING (pair)
    """,
    "confirmed": f"SELECT input {_CONFIRMED}",
    "seeds_broken": f"SELECT min(input) {_CONFIRMED} AND seed_id != {NO_SEED} GROUP BY seed_id",
    "referee_passes": f"SELECT input {_CURRENT} AND verdict != 'waiting'",
}


def recounted(db: sqlite3.Connection, curve: Iterable[Progress]) -> list[Progress]:
    """The stored totals, with those that follow from verdicts counted afresh."""
    rises = {total: sorted(row[0] for row in db.execute(query)) for total, query in _RISES.items()}
    points = []
    for point in curve:
        totals: dict = {total: bisect_right(inputs, point.inputs) for total, inputs in rises.items()}
        points.append(replace(point, **totals))
    return points


def by_mutator(db: sqlite3.Connection) -> tuple[Counter[str], Counter[str]]:
    """The current findings, and the confirmed ones, by the last mutator of their lineage."""
    findings: Counter[str] = Counter()
    confirmed: Counter[str] = Counter()
    query = f"SELECT mutators, count(*), count(*) FILTER (WHERE {VERDICT} = 'confirmed') {_CURRENT} GROUP BY mutators"
    for mutators, count, confirmed_count in db.execute(query):
        last = names_in(mutators)[-1]
        findings[last] += count
        confirmed[last] += confirmed_count
    return findings, confirmed
