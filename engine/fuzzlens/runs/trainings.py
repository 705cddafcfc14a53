"""The stores of runs that train something: a generator, or a repaired model."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from safetensors.numpy import load, save

from fuzzlens.records import Arrays, RunState
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, empty_table, put_meta, put_progress, put_status
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.settings.repair import RepairSettings


class TrainingStore(Store):
    """The store of a run that leaves weights.

    A progress row holds `step`, `steps`, `stage`, `seconds`, `remaining` (seconds) and the curves' values.
    The `setup` entry of `meta` holds the device, hashes and warnings, and `report` the final figures.
    """

    kind = "training"
    product_name: ClassVar[str]

    @property
    def product(self) -> Path:
        """The weights that a finished run leaves."""
        return self.folder / self.product_name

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
        with transaction(self.folder, write=True) as db:
            db.executemany("REPLACE INTO frames (step, safetensors) VALUES (?, ?)", frame_rows)
            if state in (RunState.FINISHED, RunState.STOPPED):
                put_progress(db, points, state={})
                empty_table(db, "state")  # it serves only to resume
            else:
                put_progress(db, points, state=resume)
            put_meta(db, **meta)
            put_status(db, state, reason)


class GeneratorStore(TrainingStore):
    kind = "generator"
    product_name = "generator.safetensors"

    @cached_property
    def settings(self) -> GeneratorSettings:
        return GeneratorSettings.from_stored(self.meta("settings"))


class RepairStore(TrainingStore):
    kind = "repair"
    product_name = "repaired.safetensors"

    @cached_property
    def settings(self) -> RepairSettings:
        return RepairSettings.from_stored(self.meta("settings"))
