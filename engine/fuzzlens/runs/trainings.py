"""The stores of runs that train something: a generator, or a repaired model."""

import pkgutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from safetensors.numpy import load, save

from fuzzlens.errors import FuzzLensError
from fuzzlens.paths import write_whole
from fuzzlens.records import Arrays, RunState, unnest
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, empty_table, put_meta, put_progress, put_status
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.settings.repair import RepairSettings

SO_FAR = "so_far"  # the part of the resume state that holds the product's file as it would be if the run ended now


class TrainingStore(Store):
    """The store of a run that leaves weights.

    A progress row holds `step`, `steps`, `stage`, `seconds`, `remaining` (seconds) and the curves' values.
    The `setup` entry of `meta` holds the device, hashes and warnings, and `report` the final figures.
    """

    kind = "training"
    product_name: ClassVar[str]

    @property
    def product(self) -> Path:
        """The weights that a finished run leaves. A generator's training also leaves them when it is stopped."""
        return self.folder / self.product_name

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


class GeneratorStore(TrainingStore):
    kind = "generator"
    after_stop = "The generator so far is kept."
    product_name = "generator.safetensors"

    @cached_property
    def settings(self) -> GeneratorSettings:
        return GeneratorSettings.from_stored(self.meta("settings"))

    def wind_up(self) -> None:
        if self.last_step() and self.state("learning", "steering") and not self.state(SO_FAR):
            # The first release stored only the networks. Making a file of them takes torch, the model and the data.
            save_generator_so_far = pkgutil.resolve_name("fuzzlens.worker.generators:save_generator_so_far")
            with suppress(FuzzLensError):  # a run whose model has gone can still be stopped
                save_generator_so_far(self)
        super().wind_up()


class RepairStore(TrainingStore):
    kind = "repair"
    after_stop = "An unfinished repair leaves no weights."
    product_name = "repaired.safetensors"
    python_opener = "open_repair"

    @cached_property
    def settings(self) -> RepairSettings:
        return RepairSettings.from_stored(self.meta("settings"))

    @property
    def in_memory(self) -> bool:
        return (self.meta("setup") or {}).get("in_memory", False)

    def stored_settings(self) -> list[dict[str, Any]]:
        """The repaired weights are of use only with the model that the campaign named."""
        report = self.meta("report")
        if report is None:
            return super().stored_settings()
        return [*super().stored_settings(), report["campaign"]]
