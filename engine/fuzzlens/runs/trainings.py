"""The stores of runs that train something: a generator, or a repaired model."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from safetensors.numpy import load, save

from fuzzlens.records import Arrays, RunState
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, empty_table, put_meta, put_progress
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.settings.repair import RepairSettings


class TrainingStore(Store):
    """A progress row holds `step`, `steps`, `stage`, `seconds`, `remaining` (seconds) and the curves' values.

    The `setup` entry of `meta` holds the device, hashes and warnings, and `report` the final figures.
    """

    kind = "training"
    product_name: ClassVar[str]

    @property
    def product(self) -> Path:
        """The weights that a finished run leaves."""
        return self.folder / self.product_name

    def frame_steps(self) -> list[int]:
        with transaction(self.folder) as db:
            return [row[0] for row in db.execute("SELECT step FROM frames ORDER BY step")]

    def frame(self, step: int) -> Arrays:
        with transaction(self.folder) as db:
            return load(db.execute("SELECT safetensors FROM frames WHERE step = ?", (step,)).fetchone()[0])

    def commit(
        self,
        points: Sequence[dict[str, Any]],
        frames: Mapping[int, dict[str, np.ndarray]],
        resume: Arrays,
        state: RunState,
        reason: str,
        **meta: Any,
    ) -> None:
        over = state in (RunState.FINISHED, RunState.STOPPED)
        with transaction(self.folder, write=True) as db:
            put_progress(db, points, {} if over else resume)
            db.executemany("REPLACE INTO frames VALUES (?, ?)", [(step, save(each)) for step, each in frames.items()])
            if over:
                empty_table(db, "state")
            put_meta(db, status={"state": state, "reason": reason}, **meta)


class GeneratorStore(TrainingStore):
    kind, product_name = "generator", "generator.safetensors"

    @cached_property
    def settings(self) -> GeneratorSettings:
        return GeneratorSettings.build(self.meta("settings"))


class RepairStore(TrainingStore):
    kind, product_name = "repair", "repaired.safetensors"

    @cached_property
    def settings(self) -> RepairSettings:
        return RepairSettings.build(self.meta("settings"))
