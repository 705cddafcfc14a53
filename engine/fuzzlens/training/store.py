"""The store of a run that leaves weights."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safetensors.numpy import load, save

from fuzzlens.errors import RunError
from fuzzlens.paths import write_whole
from fuzzlens.records import Arrays, RunState, unnest
from fuzzlens.runs import control
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, empty_table, put_meta, put_progress, put_status

SO_FAR = "so_far"  # the part of the resume state that holds the product's file as it would be if the run ended now


class TrainingStore(Store):
    """The store of a run that leaves weights.

    A progress row holds `step`, `steps`, `stage`, `seconds`, `remaining` (seconds) and the curves' values.
    The `setup` entry of `meta` holds the device, hashes and warnings, and `report` the final figures.
    """

    kind = "training"

    @property
    def product(self) -> Path:
        """The weights that a finished run leaves. A generator's training also leaves them when it is stopped."""
        return self.folder / self.product_name

    def warnings(self) -> list[str]:
        """Those of its set-up, and then the notes of its latest diagnosis."""
        return self.setup_warnings() + self.diagnosis()

    def diagnosis(self) -> list[str]:
        """What was wrong when the training last looked."""
        for point in reversed(self.points()):
            if "notes" in point:
                return point["notes"]
        return []

    def frame_steps(self) -> list[int]:
        """The steps at which a grid of generated images was stored."""
        with transaction(self.folder) as db:
            return [row["step"] for row in db.execute("SELECT step FROM frames ORDER BY step")]

    def frame(self, step: int) -> Arrays:
        with transaction(self.folder) as db:
            row = db.execute("SELECT safetensors FROM frames WHERE step = ?", (step,)).fetchone()
        return load(row["safetensors"])

    def commit(
        self,
        points: Sequence[dict[str, Any]],
        frames: Mapping[int, Arrays],
        resume: Arrays,
        state: RunState,
        reason: str,
        **meta: Any,
    ) -> None:
        """Store progress, frames, resume state and status together."""
        frame_rows = [(step, save(frame)) for step, frame in frames.items()]
        if state == RunState.STOPPED:
            self._keep_product(resume)
        with transaction(self.folder, write=True) as db:
            db.executemany("REPLACE INTO frames (step, safetensors) VALUES (?, ?)", frame_rows)
            if state in (RunState.FINISHED, RunState.STOPPED):
                put_progress(db, points, state={})
                empty_table(db, "state")  # it serves only to resume
            else:
                put_progress(db, points, state=resume)
            put_meta(db, **meta)
            put_status(db, state, reason)

    def wind_up(self) -> None:
        self._keep_product(self.state(SO_FAR))
        with transaction(self.folder, write=True) as db:
            empty_table(db, "state")

    def _keep_product(self, resume: Arrays) -> None:
        so_far = unnest(SO_FAR, resume)
        if so_far:
            write_whole(self.product, so_far["file"].tobytes())


def require_product(store: TrainingStore) -> None:
    """Raise unless a training has left its weights."""
    if store.product.exists():
        return
    if control.status(store).state == RunState.STOPPED:
        raise RunError(f"Run {store.id} was stopped before it had weights to keep. Start a new one.")
    raise RunError(f"Run {store.id} has not finished, so it has no weights yet. Resume it, or wait for it to end.")
