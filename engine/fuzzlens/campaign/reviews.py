"""A person's verdicts. They are kept beside the referee's, outrank them, and can be undone one by one.

A reviewed finding is never superseded. The worker goes on storing better failures of its seed and wrong class, but
they stay hidden behind it for as long as the review stands. So the search does not depend on when a review was made.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from fuzzlens.errors import RunError
from fuzzlens.runs.database import transaction

_COUNT_REVIEWS = """
SELECT
    count(*) FILTER (WHERE review = 'confirmed') AS marked_real,
    count(*) FILTER (WHERE review = 'doubtful') AS marked_not_real,
    count(*) FILTER (WHERE verdict IN ('confirmed', 'doubtful')) AS judged,
    count(*) FILTER (WHERE verdict = review) AS agreed,
    count(*) FILTER (WHERE verdict = 'confirmed') AS confirmed_by_referee
FROM findings INDEXED BY reviewed
WHERE review IS NOT NULL AND superseded_by IS NULL
"""


@dataclass(frozen=True)
class ReviewCounts:
    """Counts of the current findings that a person has reviewed."""

    real: int
    not_real: int
    judged: int  # those on which the referee gave a verdict too
    agreed: int  # those on which it gave the same verdict
    shift: int  # how many more of them are confirmed than the referee confirmed

    @property
    def sentence(self) -> str:
        marked = f"You marked {self.real:,} real and {self.not_real:,} not real."
        if not self.judged:
            return marked
        share = self.agreed / self.judged
        return f"{marked} The referee agrees with you on {self.agreed:,} of {self.judged:,} ({share:.0%})."


def tally(folder: Path) -> ReviewCounts:
    with transaction(folder) as db:
        counts = db.execute(_COUNT_REVIEWS).fetchone()
    return ReviewCounts(
        real=counts["marked_real"],
        not_real=counts["marked_not_real"],
        judged=counts["judged"],
        agreed=counts["agreed"],
        shift=counts["marked_real"] - counts["confirmed_by_referee"],
    )


def record(folder: Path, finding_id: int, real: bool | None) -> None:
    """Store whether a person thinks that a finding is real. None withdraws their review."""
    with transaction(folder, write=True) as db:
        # The table `reviews` keeps what each review replaced, for `undo`.
        query = "INSERT INTO reviews (id, before) SELECT id, review FROM findings WHERE id = ?"
        if db.execute(query, (finding_id,)).rowcount == 0:
            raise RunError(f"Run {folder.name} has no finding {finding_id}. Its table of findings lists the ids.")
        _set_review(db, finding_id, _verdict_of(real))


def _set_review(db: sqlite3.Connection, finding_id: int, review: str | None) -> None:
    finding = db.execute("SELECT pair, superseded_by FROM findings WHERE id = ?", (finding_id,)).fetchone()
    db.execute("UPDATE findings SET review = ? WHERE id = ?", (review, finding_id))
    if review is None or finding["superseded_by"] is not None:
        _choose_current(db, [finding["pair"]])


def keep_reviewed(db: sqlite3.Connection, pairs: set[int]) -> None:
    """Make the reviewed findings of these pairs current again, after a worker has added findings to them."""
    reviewed = db.execute("SELECT pair FROM findings INDEXED BY reviewed WHERE review IS NOT NULL")
    affected = pairs.intersection(row["pair"] for row in reviewed)
    if affected:
        _choose_current(db, list(affected))


def _choose_current(db: sqlite3.Connection, pairs: Sequence[int]) -> None:
    """Leave current each pair's reviewed findings or, if it has none, its latest."""
    query = "SELECT id, pair, review FROM findings WHERE pair IN (SELECT value FROM json_each(?)) ORDER BY id"
    by_pair: dict[int, list[sqlite3.Row]] = defaultdict(list)
    for row in db.execute(query, (json.dumps(pairs),)):
        by_pair[row["pair"]].append(row)
    for history in by_pair.values():
        ids = [row["id"] for row in history]
        reviewed = [row["id"] for row in history if row["review"]]
        successors: dict[int, int | None] = dict(pairwise(ids))
        successors[ids[-1]] = reviewed[-1] if reviewed else None
        successors |= dict.fromkeys(reviewed, None)
        changes = [(successor, finding_id) for finding_id, successor in successors.items()]
        db.executemany("UPDATE findings SET superseded_by = ? WHERE id = ?", changes)


def _verdict_of(real: bool | None) -> str | None:
    if real is None:
        return None
    return "confirmed" if real else "doubtful"


def undo(folder: Path) -> int | None:
    """Take back the latest review, and return its finding's id; None if there is none."""
    with transaction(folder, write=True) as db:
        last = db.execute("SELECT serial, id, before FROM reviews ORDER BY serial DESC LIMIT 1").fetchone()
        if last is None:
            return None
        _set_review(db, last["id"], last["before"])
        db.execute("DELETE FROM reviews WHERE serial = ?", (last["serial"],))
        return last["id"]


def can_undo(folder: Path) -> bool:
    with transaction(folder) as db:
        return db.execute("SELECT serial FROM reviews LIMIT 1").fetchone() is not None
