"""A campaign's weaknesses, worked out from its findings as they stand.

A *weakness* is a true class, a wrong class and the mutators that the failure needs, with a confirmed finding. In a run
with no referee, any finding will do that a person has not rejected.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuzzlens.campaign.findings import Findings
from fuzzlens.campaign.selection import EVERYTHING, VERDICT, Selection, names_in
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import EDGE_ODDS, NO_SEED, VERDICTS, Finding, Setup, Top, change_made_by
from fuzzlens.runs.database import transaction
from fuzzlens.settings.ladders import MAX_SEVERITY

_SEVERE_DISTANCE = 0.3  # a root mean square change of the pixels, from 0 to 1, that is ranked as the highest severity
_LOOKED_AT_PER_PLACE = 3
_EDGE_WEIGHT = 0.1  # what a seed on the edge is worth, against one that is not

# Where a query has exactly one min(), SQLite takes its bare columns from the row that has the minimum.
_GROUPS = """
WITH measured AS (
    SELECT id, needs, label, prediction, seed_id,
        seed_id IN (SELECT value FROM json_each(?)) AS on_edge, coalesce(severity, change * ?) AS strength
    FROM findings NOT INDEXED WHERE {where}
)
SELECT needs, label, prediction, id, seed_id, min(on_edge * 1000 + strength),
    count(*) AS findings,
    count(DISTINCT seed_id) AS seeds,
    count(DISTINCT seed_id) FILTER (WHERE on_edge) AS edge_seeds,
    sum(iif(on_edge, {edge_weight}, 1) / (1 + strength * strength)) AS weight
FROM measured GROUP BY needs, label, prediction
"""
# Superseded findings are read too, or a weakness would seem new again whenever a milder example took their place.
_DISCOVERIES = """
SELECT needs, label, prediction, min(id) FILTER (WHERE {where}) AS oldest_current, min(input) AS first_input
FROM findings NOT INDEXED WHERE {verdict} IN (SELECT value FROM json_each(?))
GROUP BY needs, label, prediction HAVING oldest_current IS NOT NULL ORDER BY first_input
"""


@dataclass(frozen=True)
class WeaknessGroup:
    """The findings of one weakness.

    Attributes:
        seeds: how many seeds they come from; 0 if they were generated.
        edge_seeds: how many of those the model was unsure of already.
        example: the id of the mildest, of a seed that was not on the edge if there is one.
        weight: what it is ranked by. Each finding adds to it, the more the milder it is.
    """

    needs: tuple[str, ...]
    label: int
    prediction: int
    findings: int
    seeds: int
    edge_seeds: int
    example: int
    example_seed: int
    weight: float


@dataclass(frozen=True)
class Discovery:
    """A weakness, with the id of its oldest current finding, and the number of the input that first showed it."""

    needs: tuple[str, ...]
    label: int
    prediction: int
    finding: int
    input: int


def counted_verdicts(setup: Setup) -> list[str]:
    """The verdicts with which a finding makes a weakness."""
    return ["confirmed"] if setup.referee else ["confirmed", "unchecked"]


def discoveries(store: CampaignStore, selection: Selection = EVERYTHING) -> list[Discovery]:
    """The weaknesses among the selected findings, oldest first."""
    setup = store.setup()
    if setup is None:
        return []
    verdicts = [verdict for verdict in counted_verdicts(setup) if verdict in (selection.verdicts or VERDICTS)]
    if not verdicts:
        return []
    where, parameters = replace(selection, verdicts=verdicts).where()
    query = _DISCOVERIES.format(where=where, verdict=VERDICT)
    with transaction(store.folder) as db:
        rows = db.execute(query, [*parameters, json.dumps(verdicts)]).fetchall()
    return [
        Discovery(
            needs=names_in(row["needs"]),
            label=row["label"],
            prediction=row["prediction"],
            finding=row["oldest_current"],
            input=row["first_input"],
        )
        for row in rows
    ]


def newest_in_kind(store: CampaignStore, weaknesses: Sequence[Discovery], limit: int) -> list[Finding]:
    """A finding of each of the latest weaknesses, newest first, and then the newest other findings, up to `limit`."""
    findings = store.findings
    latest = [findings.get(weakness.finding) for weakness in reversed(weaknesses[-limit:])]
    newest = findings.select(Selection(order="newest"), limit=_LOOKED_AT_PER_PLACE * limit)
    by_id = {finding.id: finding for finding in [*latest, *newest] if finding}
    # An image that fails under anything gets a second place only when every other has one.
    places: Counter[int] = Counter()
    turns = {}
    for finding in by_id.values():
        turns[finding.id] = places[finding.seed_id]
        places[finding.seed_id] += finding.seed_id != NO_SEED
    return sorted(by_id.values(), key=lambda finding: turns[finding.id])[:limit]


def groups(store: CampaignStore, setup: Setup, selection: Selection) -> list[WeaknessGroup]:
    """All the selected findings, whatever their verdicts, grouped as weaknesses are."""
    # A change with no severity is ranked by its distance from the seed.
    severity_per_distance = MAX_SEVERITY / (_SEVERE_DISTANCE * np.sqrt(np.prod(setup.image_shape)))
    where, parameters = selection.where()
    query = _GROUPS.format(where=where, edge_weight=_EDGE_WEIGHT)
    on_edge = json.dumps(sorted(edge_seeds(store)))
    with transaction(store.folder) as db:
        rows = db.execute(query, [on_edge, severity_per_distance, *parameters]).fetchall()
    return [
        WeaknessGroup(
            needs=names_in(row["needs"]),
            label=row["label"],
            prediction=row["prediction"],
            findings=row["findings"],
            seeds=0 if row["seed_id"] == NO_SEED else row["seeds"],
            edge_seeds=row["edge_seeds"],
            example=row["id"],
            example_seed=row["seed_id"],
            weight=row["weight"],
        )
        for row in rows
    ]


def strongest(store: CampaignStore, group: WeaknessGroup, verdict: str) -> Finding | None:
    """The weakness's finding with this verdict that has the strongest change, which shows its kind most plainly."""
    selection = Selection(labels=[group.label], predictions=[group.prediction], needs=group.needs, verdicts=[verdict])
    where, parameters = selection.where()
    query = f"SELECT id FROM findings WHERE {where} ORDER BY severity DESC, change DESC, id LIMIT 1"
    with transaction(store.folder) as db:
        row = db.execute(query, parameters).fetchone()
    return store.findings.get(row["id"]) if row else None


def is_on_edge(top: Top) -> bool:
    """Whether a seed with these likeliest classes was close to being misread before any change."""
    (_, best), (_, runner_up) = top[:2]
    return best < EDGE_ODDS * runner_up


def edge_seeds(store: CampaignStore) -> set[int]:
    """The ids of the usable seeds that are on the edge."""
    # A seed that the model is surer of than this leaves too little for any runner-up.
    query = "SELECT id, top FROM seeds WHERE prediction = label AND confidence < ?"
    with transaction(store.folder) as db:
        rows = db.execute(query, (EDGE_ODDS / (EDGE_ODDS + 1),))
        return {row["id"] for row in rows if is_on_edge(json.loads(row["top"]))}


class SeedsTried:
    """How many seeds of a class a campaign has tried, which is the denominator of a weakness."""

    def __init__(self, store: CampaignStore, setup: Setup) -> None:
        with transaction(store.folder) as db:
            rows = db.execute("SELECT label FROM seeds WHERE prediction = label ORDER BY id")
            self._labels = np.array([row["label"] for row in rows], np.int64)
        state = store.state("tally")
        self._changes = np.array([change_made_by(operator) for operator in setup.operators])
        self._by_mutator = state.get("tally/seeds/mutators")  # a run of format 1 has none
        self._with_any = Counter(self._labels[state["tally/seeds/tries"] > 0].tolist()) if state else Counter()

    def of(self, group: WeaknessGroup) -> int:
        """The seeds of its true class that have met each of its changes; in a run of format 1, any mutator."""
        if self._by_mutator is None:
            return self._with_any[group.label]
        of_class = self._by_mutator[self._labels == group.label]
        has_met_all = np.ones(len(of_class), bool)
        for change in group.needs:
            mutators_of_change = self._changes == change
            has_met_all &= of_class[:, mutators_of_change].any(1)
        return int(has_met_all.sum())


def untested_classes(store: CampaignStore, setup: Setup) -> dict[int, str]:
    """The classes in which no weakness could have been counted, each with the reason in a few words."""
    unjudged = (setup.calibration or {}).get("unjudged", [])
    untested = dict.fromkeys(unjudged, "the referee cannot judge")
    if setup.seeds:
        with transaction(store.folder) as db:
            seeded = {row["label"] for row in db.execute("SELECT DISTINCT label FROM seeds WHERE prediction = label")}
        untested |= {label: "no seed" for label in range(setup.classes) if label not in seeded}
    return untested


def without_doubtful(findings: Findings, selection: Selection) -> Selection:
    """The selected findings that count. It is all of them if verdicts were chosen, or if every one is doubtful."""
    counted = replace(selection, verdicts=["confirmed", "unchecked", "waiting"])
    if selection.verdicts or findings.count(counted) == 0:
        return selection
    return counted


def as_weaknesses(findings: Findings, setup: Setup, selection: Selection) -> Selection:
    """The selected findings that make weaknesses. If there are none yet, it is the next best, to show meanwhile."""
    counted = replace(selection, verdicts=counted_verdicts(setup))
    if selection.verdicts or findings.count(counted) == 0:
        return without_doubtful(findings, selection)
    return counted


def weakness_spelling(group: WeaknessGroup) -> str:
    return ":".join([str(group.label), str(group.prediction), *group.needs])
