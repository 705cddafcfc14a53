"""Which of a run's findings are wanted, and in what order."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

VERDICT = "coalesce(review, verdict)"  # a person's review outranks the referee's verdict
# The SQL that sorts the findings, by the name of each order.
ORDERS = {
    "oldest": "id",
    "newest": "id DESC",
    "closest": "change, id",
    "most confident": "confidence DESC, id",
    "most repeated": "repeats DESC, id",
    "class": "label, prediction, id",
    "seed": "seed_id, id",
    "confirmed first": f"{VERDICT} = 'doubtful', {VERDICT} != 'confirmed', id",
}


@dataclass(frozen=True)
class Selection:
    """Current findings that match every filter; an empty filter matches all. A mutator may be anywhere in a lineage."""

    labels: Sequence[int] = ()
    predictions: Sequence[int] = ()
    verdicts: Sequence[str] = ()
    mutators: Sequence[str] = ()
    order: str = "oldest"
    seeds: Sequence[int] = ()
    causes: Sequence[str] = ()
    region: Sequence[float] = ()  # on the map: left, right, bottom, top
    reviewed: bool | None = None
    needs: Sequence[str] = ()  # exactly the mutators that the failure needs
    ids: Sequence[int] | None = None  # only these, even if they have been superseded since they were listed

    def where(self) -> tuple[str, list[Any]]:
        """The SQL condition on the table `findings`, and the values of its placeholders."""
        conditions = ["superseded_by IS NULL"]
        parameters: list[Any] = []
        if self.ids is not None:
            conditions, parameters = ["id IN (SELECT value FROM json_each(?))"], [json.dumps(list(self.ids))]
        wanted_by_column = {
            "label": self.labels,
            "prediction": self.predictions,
            "seed_id": self.seeds,
            "cause": self.causes,
            VERDICT: self.verdicts,
        }
        for column, wanted in wanted_by_column.items():
            if wanted:
                placeholders = ", ".join("?" for _ in wanted)
                conditions.append(f"{column} IN ({placeholders})")
                parameters += wanted
        if self.needs:
            conditions.append("needs = ?")
            parameters.append(mutators_column(sorted(self.needs)))
        if self.region:
            conditions.append("x BETWEEN ? AND ? AND y BETWEEN ? AND ?")
            parameters += self.region
        if self.reviewed is not None:
            conditions.append("review IS NOT NULL" if self.reviewed else "review IS NULL")
        if self.mutators:
            any_mutator = " OR ".join("instr(mutators, ?)" for _ in self.mutators)
            conditions.append(f"({any_mutator})")
            parameters += [mutators_column([name]) for name in self.mutators]
        return " AND ".join(conditions), parameters


EVERYTHING = Selection()


def mutators_column(names: Sequence[str]) -> str:
    """Names as `,blur,rotate,`. With a comma on both sides, a search for one name cannot match part of another."""
    return f",{','.join(names)},"


def names_in(column: str) -> tuple[str, ...]:
    """The inverse of `mutators_column`."""
    return tuple(column.strip(",").split(","))
