"""The verdicts of a referee that judges findings after they were stored, and what a run keeps about that work.

Such a referee never steers the search, which stores its findings as `waiting`. Each verdict depends on its finding
alone, so the order of judging changes only which of them are seen first.
"""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.numpy import save

from fuzzlens import library
from fuzzlens.campaign.selection import VERDICT
from fuzzlens.campaign.settings import CampaignSettings, override
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.messages import Fix
from fuzzlens.records import Arrays, Fact, RunState, Setup, Verdict
from fuzzlens.runs import control
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import put_meta, put_status
from fuzzlens.settings import files
from fuzzlens.settings.referee import LEARN

_META_KEY = "judging"
_FORGET = "verdict = 'waiting', referee_prediction = NULL, referee_confidence = NULL"
# A finding's turn is its place in its weakness, after those that are judged already, from the mildest. So every
# weakness gets a first look before any gets a second.
_MOST_USEFUL_FIRST = f"""
SELECT id, is_repeat FROM (
    SELECT
        id, verdict, severity, change,
        max({VERDICT} = 'confirmed') OVER weakness OR review IS NOT NULL AS is_repeat,
        row_number() OVER (weakness ORDER BY verdict = 'waiting', severity NULLS LAST, change, id) AS turn
    FROM findings WHERE superseded_by IS NULL
    WINDOW weakness AS (PARTITION BY needs, label, prediction)
)
WHERE verdict = 'waiting' ORDER BY is_repeat, turn, severity NULLS LAST, change, id LIMIT ?
"""
_BACKLOG = """
SELECT count(*) FILTER (WHERE verdict = 'waiting'), count(*) FROM findings NOT INDEXED WHERE superseded_by IS NULL
"""


class Turn(NamedTuple):
    """A finding that waits. It `is_repeat` if its weakness has a confirmed finding, or a person has reviewed it."""

    id: int
    is_repeat: bool


class Backlog(NamedTuple):
    """How many of a run's current findings the referee has yet to see, of how many."""

    waiting: int
    total: int


class Judged(NamedTuple):
    """The referee's verdict on a finding, its own class, and its probability of the expected label."""

    verdict: Verdict
    prediction: int
    support: float
    id: int


@dataclass(frozen=True)
class Aftermath:
    """What a run stores once its search is over and only judging or measuring is left.

    Attributes:
        state: how the search ended, to which the run returns when all is judged.
        reason: why it ended.
        request: the run's settings with a new referee, until a worker has made that referee ready.
        problem: why the last request could not be met.
        measures: whether the work that is left is to measure the main weaknesses.
        passes: the most that this may cost, if the user has said.
    """

    state: RunState
    reason: str
    request: dict[str, Any] | None = None
    problem: str = ""
    measures: bool = False
    passes: int | None = None

    @classmethod
    def of(cls, store: CampaignStore) -> "Aftermath | None":
        plain = store.meta(_META_KEY)
        return cls(**{**plain, "state": RunState(plain["state"])}) if plain else None

    def as_meta(self) -> dict[str, Any]:
        return {_META_KEY: asdict(self)}


def next_turns(folder: Path, limit: int) -> list[Turn]:
    """The waiting findings that are the most useful to judge, in order."""
    with transaction(folder) as db:
        return [Turn(row["id"], bool(row["is_repeat"])) for row in db.execute(_MOST_USEFUL_FIRST, (limit,))]


def backlog(folder: Path) -> Backlog:
    with transaction(folder) as db:
        return Backlog(*db.execute(_BACKLOG).fetchone())


def record(folder: Path, judged: Sequence[Judged]) -> None:
    with transaction(folder, write=True) as db:
        query = "UPDATE findings SET verdict = ?, referee_prediction = ?, referee_confidence = ? WHERE id = ?"
        db.executemany(query, judged)


def conclude(folder: Path, aftermath: Aftermath) -> None:
    """End the judging, and give the run the state in which its search ended."""
    with transaction(folder, write=True) as db:
        if not aftermath.problem:
            # Whether a finding was judged before it was superseded is a matter of timing, which must leave no trace.
            db.execute(f"UPDATE findings SET {_FORGET} WHERE superseded_by IS NOT NULL AND verdict != 'waiting'")
        put_meta(db, **replace(aftermath, request=None).as_meta())
        put_status(db, aftermath.state, aftermath.reason)


def appoint(
    folder: Path, aftermath: Aftermath, settings: CampaignSettings, setup: Setup, facts: Iterable[Fact], learnt: Arrays
) -> None:
    """Give a run a new referee, for which all its findings then wait. `learnt` is empty unless it was learnt."""
    with transaction(folder, write=True) as db:
        db.execute(f"UPDATE findings SET {_FORGET}")
        _put_learnt(db, learnt)
        put_meta(db, settings=settings.plain(), setup=asdict(setup), tested=[asdict(fact) for fact in facts])
        put_meta(db, **replace(aftermath, request=None).as_meta())


def _put_learnt(db: sqlite3.Connection, learnt: Arrays) -> None:
    db.execute("DELETE FROM constants WHERE name = 'referee'")
    if learnt:
        db.execute("INSERT INTO constants (name, safetensors) VALUES ('referee', ?)", (save(learnt),))


def plan(store: CampaignStore, changes: Mapping[str, Any]) -> Aftermath | None:
    """What it takes to judge a run that is over, with these changes to its referee's settings. Nothing is stored.

    With no changes, a run that has a referee keeps it, and any other gets a learnt one. None if nothing is left to do.
    """
    aftermath = _as_it_ended(store, "judge")
    setup = store.setup()
    waiting, total = backlog(store.folder)
    if setup is None or total == 0:
        return None
    if setup.referee and not changes:
        return aftermath if waiting else None

    values = store.settings.plain()
    changes = {"referee": values["referee"] if setup.referee else LEARN, **files.anchor_paths(changes, Path.cwd())}
    # Without its revision, an entry of the Library would be taken as it was when the run began.
    changes["referee"] = library.frozen(library.pin("model", changes["referee"]))
    if changes.get("referee_data"):
        changes["referee_data"] = library.frozen(library.pin("data", changes["referee_data"]))
    settings = CampaignSettings.build(override(values, changes))
    if settings.referee_source is None:
        raise SettingsError(
            f"{settings.referee!r} gives this run no referee.",
            Fix("name one"),
            Fix("have one learnt", "referee", LEARN),
        )
    return replace(aftermath, request=settings.plain())


def plan_measuring(store: CampaignStore, passes: int | None = None) -> Aftermath:
    """What it takes to measure the main weaknesses of a run that is over. Nothing is stored."""
    aftermath = _as_it_ended(store, "measure")
    store.require_setup()
    if passes is not None and passes < 1:
        raise SettingsError(f"Cannot measure anything with {passes} passes.", Fix("give more", "passes"))
    return replace(aftermath, measures=True, passes=passes)


def _as_it_ended(store: CampaignStore, verb: str) -> Aftermath:
    status = control.status(store)
    if status.state not in (RunState.FINISHED, RunState.STOPPED):
        raise RunError(f"Run {store.id} is {status.state}. Let it finish, or stop it, and then {verb} it.")
    store.require_components()
    earlier = Aftermath.of(store) or status
    return Aftermath(earlier.state, earlier.reason)


def objects_needed(store: CampaignStore, aftermath: Aftermath) -> list[str]:
    """The settings whose objects the work needs from a Python caller. A referee that was learnt is in the run."""
    if aftermath.measures:
        return [key for key in store.settings.object_keys if key != "referee_data"]
    if aftermath.request:
        return [key for key in CampaignSettings.build(aftermath.request).object_keys if key != "peers"]
    return [key for key in store.settings.object_keys if key == "referee"]


def begin(store: CampaignStore, aftermath: Aftermath) -> None:
    """Queue a run that is over, so that a worker carries out what `plan` gave."""
    control.reopen(store, **aftermath.as_meta())
