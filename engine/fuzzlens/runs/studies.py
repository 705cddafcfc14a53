"""A study's store: a progress row for each finished cell."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from fuzzlens.records import CellResult, RunState
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, put_meta, put_progress
from fuzzlens.settings.study import StudySettings


class StudyStore(Store):
    """A row holds `step` (cells done), `steps`, `stage`, `seconds`, `remaining` and, after the first, a `result`."""

    kind = "study"

    @cached_property
    def settings(self) -> StudySettings:
        return StudySettings.build(self.meta("settings"))

    def results(self) -> list[CellResult]:
        return [CellResult(**point["result"]) for point in self.points() if "result" in point]

    def move_to(self, scheduler: str | None) -> None:
        """Where the remaining cells run is no part of their results, so it may change."""
        self.settings = self.settings.model_copy(update={"scheduler": scheduler})
        self.set_meta(settings=self.settings.plain())

    def commit(self, points: Sequence[dict[str, Any]], state: RunState, reason: str, setup: dict[str, Any]) -> None:
        with transaction(self.folder, write=True) as db:
            put_progress(db, points, {})
            put_meta(db, status={"state": state, "reason": reason}, setup=setup)
