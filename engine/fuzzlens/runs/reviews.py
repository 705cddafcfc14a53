"""A person's verdicts. They are kept beside the referee's, outrank them, and can be undone one by one."""

from dataclasses import dataclass
from pathlib import Path

from fuzzlens.errors import RunError
from fuzzlens.runs.database import transaction


@dataclass(frozen=True)
class ReviewCounts:
    """Of the current findings that have a review. The referee `judged` those that it saw, and `agreed` on some."""

    real: int
    not_real: int
    judged: int
    agreed: int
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
        real, not_real, judged, agreed, overruled = db.execute(
            "SELECT total(review = 'confirmed'), total(review = 'doubtful'), total(verdict != 'unchecked'), "
            "total(verdict = review), total(verdict = 'confirmed') "
            "FROM findings INDEXED BY reviewed WHERE review IS NOT NULL AND superseded_by IS NULL"
        ).fetchone()
    return ReviewCounts(*map(int, (real, not_real, judged, agreed, real - overruled)))


def record(folder: Path, finding_id: int, real: bool | None) -> None:
    """None withdraws a review."""
    verdict = None if real is None else "confirmed" if real else "doubtful"
    with transaction(folder, write=True) as db:
        db.execute("INSERT INTO reviews (id, before) SELECT id, review FROM findings WHERE id = ?", (finding_id,))
        if not db.execute("UPDATE findings SET review = ? WHERE id = ?", (verdict, finding_id)).rowcount:
            raise RunError(f"Run {folder.name} has no finding {finding_id}. Its table of findings lists the ids.")


def undo(folder: Path) -> int | None:
    """Take back the latest review, and return its finding's id; None if there is none."""
    with transaction(folder, write=True) as db:
        last = db.execute("SELECT * FROM reviews ORDER BY serial DESC LIMIT 1").fetchone()
        if last:
            db.execute("UPDATE findings SET review = ? WHERE id = ?", (last["before"], last["id"]))
            db.execute("DELETE FROM reviews WHERE serial = ?", (last["serial"],))
    return last["id"] if last else None


def can_undo(folder: Path) -> bool:
    with transaction(folder) as db:
        return db.execute("SELECT 1 FROM reviews LIMIT 1").fetchone() is not None
