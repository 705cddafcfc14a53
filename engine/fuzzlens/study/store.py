"""A study's store: a progress row for each finished cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fuzzlens.records import RunState
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, put_meta, put_progress, put_status
from fuzzlens.study.settings import StudySettings


@dataclass(frozen=True)
class CellResult:
    """What one campaign of a study came to. `cell` is its place in the study's grid.

    `found` counts confirmed findings, or all findings if there was no referee; `class_pairs`, `distance` (mean L2
    from the seed) and `weaknesses` describe those. Each curve has a value at evenly spaced passes, from none to the
    whole budget. `coverage` holds a curve per criterion. `weaknesses` counts those of one mutator, and is None in a
    study of format 1.
    """

    cell: int
    device: str
    inputs: int
    passes: int
    seconds: float
    seeds_broken: int
    class_pairs: int
    distance: float | None
    failures: list[float]
    found: list[float]
    coverage: dict[str, list[float]]
    weaknesses: list[float] | None = None


class StudyStore(Store):
    """The store of a study.

    A progress row holds `step` (the cells done), `steps`, `stage`, `seconds` and `remaining`. Every row but the
    first also holds a cell's `result`.
    """

    kind = "study"
    settings_class = StudySettings
    settings: StudySettings
    unit = "cell"

    def results(self) -> list[CellResult]:
        return [CellResult(**point["result"]) for point in self.points() if "result" in point]

    def move_to(self, scheduler: str | None) -> None:
        """Choose where the remaining cells run. That is no part of their results, so it may change."""
        self.settings = self.settings.model_copy(update={"scheduler": scheduler})
        self.set_meta(settings=self.settings.plain())

    def narrow_to(self, settings: StudySettings) -> None:
        """Before any cell is done, take the smaller grid of these settings, which is all that the models allow."""
        grid = {key: getattr(settings, key) for key in ("strategies", "criteria", "peers", "answers_only")}
        self.settings = self.settings.model_copy(update=grid)
        self.set_meta(settings=self.settings.plain())

    def commit(self, points: Sequence[dict[str, Any]], state: RunState, reason: str, setup: dict[str, Any]) -> None:
        with transaction(self.folder, write=True) as db:
            put_progress(db, points, state={})
            put_meta(db, setup=setup)
            put_status(db, state, reason)
