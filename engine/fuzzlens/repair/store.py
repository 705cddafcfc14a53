"""The store of a repair, with its pictures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzlens.repair.settings import RepairSettings
from fuzzlens.repair.sources import RepairSubject, open_sources
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import empty_table
from fuzzlens.text import class_name
from fuzzlens.training.store import TrainingStore

DRAWS_FRAME = 0
BROKEN_FRAME = 1


class RepairStore(TrainingStore):
    kind = "repair"
    settings_class = RepairSettings
    settings: RepairSettings
    after_stop = "An unfinished repair leaves no weights."
    product_name = "repaired.safetensors"
    python_opener = "open_repair"
    unit = ""  # its steps are also those of the controls and of the judging, and so not the ones that a user asks for

    @property
    def in_memory(self) -> bool:
        return (self.meta("setup") or {}).get("in_memory", False)

    @classmethod
    def pinned(cls, settings: RepairSettings) -> dict[str, Any]:
        return {**super().pinned(settings), "runs": [store.id for store in open_sources(settings.runs)]}

    @property
    def subject(self) -> str:
        return RepairSubject.of_repair(self).model

    def begin_again(self) -> None:
        """Forget how far the training had come."""
        with transaction(self.folder, write=True) as db:
            db.execute("DELETE FROM meta WHERE key = 'setup'")
            empty_table(db, "progress")
            empty_table(db, "state")

    def stored_settings(self) -> list[dict[str, Any]]:
        """The repaired weights are of use only with the model that the campaign named."""
        report = self.meta("report")
        if report is None:
            return super().stored_settings()
        return [*super().stored_settings(), report["campaign"]]


@dataclass(frozen=True)
class BrokenImage:
    """A clean uint8 `[H, W, C]` image that the original reads rightly and the repaired model does not.

    `row` is its place in the data that was tested. `label` and `answer` are the names of classes.
    """

    image: np.ndarray
    row: int
    label: str
    answer: str


def sample_draws(store: RepairStore) -> dict[str, np.ndarray]:
    """A few training images under `Clean`, and a draw on each under every cause's title, or a few findings."""
    if DRAWS_FRAME not in store.frame_steps():
        return {}
    frame = store.frame(DRAWS_FRAME)
    if "findings" in frame:
        return {"Findings": frame["findings"]}
    if "scattered" in frame:
        return {"Clean": frame["clean"], "With the mark dealt out by lot": frame["scattered"]}
    titles = [cause["title"] for cause in store.meta("setup")["causes"]]
    return {"Clean": frame["clean"], **dict(zip(titles, frame["draws"], strict=True))}


def broken_images(store: RepairStore) -> list[BrokenImage]:
    """The first few of the clean images that a finished repair broke."""
    frame = store.frame(BROKEN_FRAME)
    report = store.meta("report")

    def name(number: int) -> str:
        if number in (report.get("classes"), -1):  # up to format 3, it was stored as −1
            return "NaN"
        return class_name(number, report["class_names"])

    columns = (frame["images"], frame["rows"], frame["labels"], frame["predictions"])
    return [
        BrokenImage(image, int(row), name(label), name(answer))
        for image, row, label, answer in zip(*columns, strict=True)
    ]
