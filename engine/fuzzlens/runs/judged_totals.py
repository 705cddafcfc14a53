"""The totals of a campaign whose findings are judged after they were stored.

Its search knew no verdicts, so the totals that depend on them are counted from the findings as they stand. A confirmed
finding counts from the input at which it was found.
"""

import sqlite3
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from fuzzlens.records import NO_SEED, Progress
from fuzzlens.runs.selection import VERDICT, names_in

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
