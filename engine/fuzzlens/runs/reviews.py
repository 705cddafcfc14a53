"""A person's verdicts. They are kept beside the referee's, outrank them, and can be undone one by one."""

from dataclasses import dataclass
from pathlib import Path

from fuzzlens.errors import RunError
from fuzzlens.runs.database import transaction

_COUNT_REVIEWS = """
SELECT
    count(*) FILTER (WHERE review = 'confirmed') AS marked_real,
    count(*) FILTER (WHERE review = 'doubtful') AS marked_not_real,
    count(*) FILTER (WHERE verdict != 'unchecked') AS judged,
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
    judged: int  # those that the referee saw too
    agreed: int  # those on which it gave the same verdict
    shift: int  # what the reviews add to the number of confirmed findings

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
        db.execute("INSERT INTO reviews (id, before) SELECT id, review FROM findings WHERE id = ?", (finding_id,))
        update = db.execute("UPDATE findings SET review = ? WHERE id = ?", (_verdict_of(real), finding_id))
        if update.rowcount == 0:
            raise RunError(f"Run {folder.name} has no finding {finding_id}. Its table of findings lists the ids.")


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
        db.execute("UPDATE findings SET review = ? WHERE id = ?", (last["before"], last["id"]))
        db.execute("DELETE FROM reviews WHERE serial = ?", (last["serial"],))
        return last["id"]


def can_undo(folder: Path) -> bool:
    with transaction(folder) as db:
        return db.execute("SELECT serial FROM reviews LIMIT 1").fetchone() is not None
