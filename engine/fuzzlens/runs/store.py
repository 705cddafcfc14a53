"""What every kind of run stores: its settings, status, progress and resume state."""

import json
import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import asdict
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from safetensors.numpy import load, save

from fuzzlens import library
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.messages import pack_messages, unpack_message
from fuzzlens.records import Arrays, Fact, RunState, nest, unnest, warnings_in
from fuzzlens.runs.database import transaction
from fuzzlens.settings.components import load_plugins
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.run import DATA_KEYS, MODEL_KEYS, RunSettings

MAX_POINTS = 4096


class Store:
    """One run's folder. Any number of processes may read it, and only the run's worker writes results.

    Each kind of run has a subclass, which sets `kind` and `settings_class`.

    Attributes:
        product_name: the file that such a run leaves for others to use, if any. It does without all else in the run.
        is_evidence: whether other runs only learn from it, and so no longer need it once they are over.
    """

    kind: str
    settings_class: ClassVar[type[RunSettings]]
    product_name: ClassVar[str] = ""
    is_evidence: ClassVar[bool] = False
    unit = "step"  # what its progress rows count. Empty if that would mean nothing to a user.
    after_stop = "What it has found is kept."  # for whoever is about to stop it
    python_opener = "open_run"  # the function of the Python API that opens such a run

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name

    @cached_property
    def settings(self) -> Any:
        """The run's settings, in the class that its kind uses."""
        return self.settings_class.from_stored(self.as_it_ran(self.meta("settings")))

    def as_it_ran(self, plain: dict[str, Any]) -> dict[str, Any]:
        """Stored settings, in which a Library entry that was corrected after the run began is named as it was then."""
        revisions = self.meta("revisions") or {}
        return _with_sources(plain, lambda kind, source: library.as_of(kind, source, revisions))

    @classmethod
    def pinned(cls, settings: Any) -> dict[str, Any]:
        """The settings as they are stored: with whole paths and ids, so that they mean the same later and anywhere."""
        return _with_sources(anchor_paths(settings.plain(), Path.cwd()), library.pin)

    @property
    def subject(self) -> str:
        """The one model that the run works on, with its checkpoint, or nothing if it has several."""
        return library.with_weights(getattr(self.settings, "model", ""), getattr(self.settings, "weights", None))

    def load_plugins(self) -> None:
        """Run the user's files that define the run's own components, if it has any, and read its settings afresh."""
        if self.settings.plugins:
            load_plugins(self.settings.plugins)
            del self.settings

    def require_components(self) -> None:
        """Load the plugins, and raise if this process still lacks one of the run's components."""
        self.load_plugins()
        self.settings.require_known_components()

    @cached_property
    def created(self) -> datetime:
        return datetime.fromisoformat(self.meta("created"))

    @property
    def in_memory(self) -> bool:
        """Whether the run rests on objects that only its Python caller has."""
        return self.settings.in_memory

    def meta(self, key: str) -> Any:
        """The JSON value that is stored under `key`, or None."""
        with transaction(self.folder) as db:
            return _get_meta(db, key)

    def set_meta(self, **values: Any) -> None:
        with transaction(self.folder, write=True) as db:
            put_meta(db, **values)

    def constants(self, name: str) -> Arrays:
        """Arrays that were fixed before the first step. They are empty if the run has none of that name."""
        with transaction(self.folder) as db:
            row = db.execute("SELECT safetensors FROM constants WHERE name = ?", (name,)).fetchone()
        return load_arrays(row["safetensors"]) if row else {}

    def parts(self) -> list[str]:
        """The ids of the runs that it began as parts of itself, and whose results it shows as its own."""
        return []

    def stored_settings(self) -> list[dict[str, Any]]:
        """The plain settings that name all that the run reads: its own, and any of another run that it has copied."""
        return [self.meta("settings")]

    def tested(self) -> list[Fact]:
        """The account of what the run tested. It is empty until a worker has loaded the model and the data."""
        return [Fact(**plain) for plain in self.meta("tested")]

    def set_tested(self, facts: Iterable[Fact]) -> None:
        self.set_meta(tested=[asdict(fact) for fact in facts])

    def setup_warnings(self) -> list[str]:
        """What was doubtful before the first step: those facts of the account, and the set-up's own warnings."""
        setup = self.meta("setup") or {}
        warnings = [*warnings_in(self.tested()), *setup.get("warnings", [])]
        return list(dict.fromkeys(warnings))

    def mark(self, state: RunState, reason: str = "", **details: Any) -> None:
        """Store the run's status. `control.status` reads it."""
        with transaction(self.folder, write=True) as db:
            put_status(db, state, reason, **details)

    def mark_if_active(self, state: RunState, reason: str = "") -> None:
        """Store a status unless the run has ended, even if another thread is ending it at this moment."""
        with transaction(self.folder, write=True) as db:
            if RunState(_get_meta(db, "status")["state"]).active:
                put_status(db, state, reason)

    def wind_up(self) -> None:
        """Keep what a stopped run has made, and drop what served only to resume it. It may be called again."""
        with transaction(self.folder, write=True) as db:
            empty_table(db, "journal")

    def move_to(self, scheduler: str | None) -> None:
        """Choose the cluster that does the rest of the work. A kind that can use one overrides this."""
        raise SettingsError(f"Run {self.id} is a {self.kind}, and only a study has a scheduler. Leave it out.")

    def last_step(self) -> int:
        with transaction(self.folder) as db:
            return _last_step(db)

    def points(self, limit: int | None = None) -> list[dict[str, Any]]:
        """Every progress row, or about `limit` evenly spaced ones with the first and the last."""
        with transaction(self.folder) as db:
            return get_points(db, limit)

    def last_point(self) -> dict[str, Any]:
        """The latest progress row. It is empty before the first commit."""
        with transaction(self.folder) as db:
            return get_last_point(db)

    def state(self, *parts: str) -> Arrays:
        """The named parts of the state to resume from, or all of it. It is empty before the first commit."""
        with transaction(self.folder) as db:
            return get_state(db, *parts)


class UnknownKindStore(Store):
    """A run of a kind that only a newer FuzzLens knows. It can be listed, paused, stopped, renamed and deleted."""

    def __init__(self, folder: Path, kind: str) -> None:
        super().__init__(folder)
        self.kind = kind

    @cached_property
    def settings(self) -> Any:
        raise needs_newer_fuzzlens(self)


def _with_sources(plain: dict[str, Any], change: Callable[[library.Kind, str], str]) -> dict[str, Any]:
    """The settings with each name of a model or of data changed."""
    changed = dict(plain)
    for key, value in plain.items():
        if key in (*MODEL_KEYS, *DATA_KEYS) and value:
            kind: library.Kind = "model" if key in MODEL_KEYS else "data"
            changed[key] = [change(kind, item) for item in value] if isinstance(value, list) else change(kind, value)
    return changed


def needs_newer_fuzzlens(store: Store) -> RunError:
    return RunError(f"Run {store.id} is a {store.kind}, which needs a newer FuzzLens. Upgrade FuzzLens to open it.")


def load_arrays(blob: bytes) -> Arrays:
    """The arrays in a safetensors blob, copied so that they can be written to."""
    return {name: array.copy() for name, array in load(blob).items()}


def _get_meta(db: sqlite3.Connection, key: str) -> Any:
    row = db.execute("SELECT json FROM meta WHERE key = ?", (key,)).fetchone()
    return json.loads(row["json"], object_hook=unpack_message) if row else None


def get_points(db: sqlite3.Connection, limit: int | None) -> list[dict[str, Any]]:
    if limit is None:
        rows = db.execute("SELECT json FROM progress ORDER BY step")
    else:
        last = _last_step(db)
        steps = [*range(0, last, _spacing(last, limit)), last]
        query = "SELECT json FROM progress WHERE step IN (SELECT value FROM json_each(?)) ORDER BY step"
        rows = db.execute(query, (json.dumps(steps),))
    return [json.loads(row["json"]) for row in rows]


def get_last_point(db: sqlite3.Connection) -> dict[str, Any]:
    row = db.execute("SELECT json FROM progress ORDER BY step DESC LIMIT 1").fetchone()
    return json.loads(row["json"]) if row else {}


def get_state(db: sqlite3.Connection, *parts: str) -> Arrays:
    arrays: Arrays = {}
    names = parts or [row["name"] for row in db.execute("SELECT name FROM state")]
    for name in names:
        row = db.execute("SELECT safetensors FROM state WHERE name = ?", (name,)).fetchone()
        if row:
            arrays |= nest(name, load_arrays(row["safetensors"]))
    return arrays


def put_meta(db: sqlite3.Connection, **values: Any) -> None:
    rows = [(key, json.dumps(pack_messages(value))) for key, value in values.items()]
    db.executemany("REPLACE INTO meta (key, json) VALUES (?, ?)", rows)


def put_status(db: sqlite3.Connection, state: RunState, reason: str, **details: Any) -> None:
    put_meta(db, status={"state": state, "reason": reason, **details})


def put_progress(db: sqlite3.Connection, points: Iterable[dict[str, Any]], state: Arrays) -> None:
    """Add progress rows, and replace the parts of the resume state that are in `state`.

    A part is the arrays whose names begin alike, up to the first slash.
    """
    progress_rows = [(point["step"], json.dumps(point)) for point in points]
    db.executemany("REPLACE INTO progress (step, json) VALUES (?, ?)", progress_rows)
    parts = {name.partition("/")[0] for name in state}
    state_rows = [(part, save(unnest(part, state))) for part in parts]
    db.executemany("REPLACE INTO state (name, safetensors) VALUES (?, ?)", state_rows)


def thin_progress(db: sqlite3.Connection, before: int | None) -> None:
    """Keep at most about `MAX_POINTS` progress rows, evenly spaced, and the last one.

    `before` is the step that was last before this commit, or None if the commit added no rows.
    """
    if before is None:
        return
    last = _last_step(db)
    spacing = _spacing(last, MAX_POINTS)
    if spacing == 1:
        return
    # Earlier commits thinned their own rows, so those need another look only when the spacing has doubled.
    has_doubled = spacing > _spacing(before, MAX_POINTS)
    first = 0 if has_doubled else before
    db.execute("DELETE FROM progress WHERE step >= ? AND step < ? AND step % ? != 0", (first, last, spacing))


def _spacing(last_step: int, limit: int) -> int:
    """The gap between steps that leaves at most `limit` of them.

    It is a power of two, so a curve keeps the same points as it grows and does not flicker.
    """
    return 2 ** (last_step // limit).bit_length()


def _last_step(db: sqlite3.Connection) -> int:
    return db.execute("SELECT coalesce(max(step), 0) FROM progress").fetchone()[0]


def empty_table(db: sqlite3.Connection, table: str) -> None:
    """Delete every row, and give the space back to the disk."""
    db.execute(f"DELETE FROM {table}")
    free_pages = db.execute("PRAGMA freelist_count").fetchone()[0]
    for _ in range(free_pages):
        db.execute("PRAGMA incremental_vacuum(1)")
