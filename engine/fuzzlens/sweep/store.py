"""What a scorecard and a diff store: every answer that was given, and some of the clean images."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from safetensors.numpy import load, save

from fuzzlens.errors import SettingsError
from fuzzlens.records import RunState
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, put_meta, put_progress, put_status
from fuzzlens.settings.conditions import CONDITIONS, GRADED_WARPS, known_members
from fuzzlens.settings.mutators import function_hashes
from fuzzlens.sweep.settings import SEVERITIES

CLEAN = 0  # the column of the answers for the unchanged images
NOT_ASKED = -1  # in the place of an answer, under a condition that a scorecard had set aside
CANNOT_DRAW = "This condition is your own, and this process lacks its code as the run had it, so it draws no pictures."


@dataclass(frozen=True)
class SweptCondition:
    """One row of a scorecard, described so that it can be shown without the mutator's class.

    Attributes:
        phrase: its name inside a sentence, as in "under fog".
        strengths: what each of the five severities comes to on these images, such as `σ = 0.18`.
    """

    name: str
    title: str
    phrase: str
    group: str
    strengths: list[str]

    @property
    def is_graded(self) -> bool:
        """False for a user's function that takes no severity. Its five columns then hold the same answers."""
        return len(set(self.strengths)) > 1

    @property
    def severities(self) -> tuple[int, ...]:
        return SEVERITIES if self.is_graded else SEVERITIES[:1]

    def at(self, severity: int | None) -> str:
        """The words that follow its name, as in `fog at severity 3`."""
        return f" at severity {severity}" if severity and self.is_graded else ""

    def label(self, severity: int) -> str:
        """A picture's heading, as in `Fog 3`."""
        return f"{self.title} {severity}" if self.is_graded else self.title

    def strength(self, severity: int) -> str:
        return self.strengths[SEVERITIES.index(severity)]


@dataclass(frozen=True, kw_only=True)
class SweepSetup:
    """What a scorecard learnt before its first image.

    Attributes:
        images: how many it will have measured when it finishes.
        class_names: empty where the classes have only numbers.
        is_labelled: if not, the model's answer for the clean image stands in for the label.
        is_imagenet: whether the classes are ImageNet's thousand.
        clean_images: how many are read unchanged beforehand. If none are, the clean figures rest on `images`.
        fair_images, all_images: `fair` and `all_images` of the `CleanSample`, or 0 if there is none.
        tables: the conditions' setting of that name.
    """

    device: str
    batch_size: int
    image_shape: tuple[int, int, int]  # height, width, channels
    images: int
    classes: int
    class_names: list[str]
    is_labelled: bool
    is_imagenet: bool
    conditions: list[SweptCondition]
    fill: str
    hashes: dict[str, str]
    versions: dict[str, str]
    # The defaults describe a run of format 3 or older.
    clean_images: int = 0
    fair_images: int = 0
    all_images: int = 0
    tables: str = "published"

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        conditions = [SweptCondition(**condition) for condition in plain["conditions"]]
        return cls(**{**plain, "conditions": conditions, "image_shape": tuple(plain["image_shape"])})

    @property
    def no_answer(self) -> int:
        """The class that is stored where the model gave NaN or infinity. It comes after the real ones."""
        return self.classes

    @property
    def columns(self) -> int:
        """How many answers each image gets."""
        return 1 + len(self.conditions) * len(SEVERITIES)

    def condition(self, name: str) -> SweptCondition:
        return next(condition for condition in self.conditions if condition.name == name)

    def column(self, condition: str, severity: int) -> int:
        """Where the answers under a condition are. After the clean ones, each condition has its five together."""
        position = self.conditions.index(self.condition(condition))
        return 1 + position * len(SEVERITIES) + SEVERITIES.index(severity)

    def class_name(self, number: int) -> str:
        if number == self.no_answer:
            return "NaN"
        return self.class_names[number] if self.class_names else str(number)


@dataclass(frozen=True)
class Answers:
    """The model's answers for some images.

    Attributes:
        rows: int64 `[N]`, each image's row in the data.
        labels: int32 `[N]`.
        predictions: int32 `[N, columns]`, laid out as `SweepSetup.column` says. A diff has a last axis for its
            two models.
    """

    rows: np.ndarray
    labels: np.ndarray
    predictions: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        return cls(
            rows=np.concatenate([part.rows for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
            predictions=np.concatenate([part.predictions for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.rows)

    def are_right(self, no_answer: int) -> np.ndarray:
        """Bool `[N, columns]`. NaN is never right, even where it stands in for the label."""
        return (self.predictions == self.labels[:, None]) & (self.predictions != no_answer)

    def are_broken(self, no_answer: int) -> np.ndarray:
        """Bool `[N, columns]`: where an image that is read rightly when clean is misread."""
        right = self.are_right(no_answer)
        return right[:, [CLEAN]] & ~right & self.were_asked

    @property
    def were_asked(self) -> np.ndarray:
        return self.predictions != NOT_ASKED


class SweepStore(Store):
    """The store of a run that puts images through every condition, as a scorecard and a diff do.

    A progress row's `step` is the number of images that have all their answers. Each commit adds its images' `Answers`
    to the `frames` table, which is all that a resumed run needs. Those for the unchanged images that are read
    beforehand are there too, under negative steps. The `seeds` table has the clean images that are kept to be shown.
    """

    after_stop = "What it has measured is kept."
    unit = "image"

    def answers(self, images: int) -> Iterator[Answers]:
        """The answers for the first `images` images, one commit's at a time. `images` is a progress row's step."""
        with transaction(self.folder) as db:
            for row in db.execute("SELECT safetensors FROM frames WHERE step BETWEEN 1 AND ? ORDER BY step", (images,)):
                yield Answers(**load(row["safetensors"]))

    def clean_answers(self) -> list[Answers]:
        """The answers, in one column, for the unchanged images that have been read beforehand."""
        with transaction(self.folder) as db:
            rows = db.execute("SELECT safetensors FROM frames WHERE step < 0 ORDER BY step DESC")
            return [Answers(**load(row["safetensors"])) for row in rows]

    def kept_rows(self) -> set[int]:
        """The data's rows whose clean images are stored."""
        with transaction(self.folder) as db:
            return {row["id"] for row in db.execute("SELECT id FROM seeds")}

    def _kept_images(self, rows: Sequence[int]) -> list[bytes]:
        query = "SELECT id, image FROM seeds WHERE id IN (SELECT value FROM json_each(?))"
        with transaction(self.folder) as db:
            stored = {row["id"]: row["image"] for row in db.execute(query, (json.dumps(list(rows)),))}
        return [stored[row] for row in rows]

    def _as_stored(self, image: np.ndarray) -> bytes:
        return image.tobytes()

    def commit(
        self,
        *,
        setup: SweepSetup,
        point: dict[str, Any],
        answers: Sequence[Answers],
        clean_images: Mapping[int, np.ndarray],
        state: RunState,
        reason: str,
        clean_answers: Sequence[Answers] = (),
    ) -> None:
        """Store new answers and images, the progress that they make, and the status together."""
        image_rows = [(row, self._as_stored(image)) for row, image in clean_images.items()]
        with transaction(self.folder, write=True) as db:
            if point["step"] == 0:
                put_meta(db, setup=asdict(setup))
            for step, parts in ((point["step"], answers), (-point.get("clean_step", 0), clean_answers)):
                if parts:
                    frame = save(vars(Answers.joined(parts)))
                    db.execute("INSERT INTO frames (step, safetensors) VALUES (?, ?)", (step, frame))
            db.executemany("INSERT OR IGNORE INTO seeds (id, image) VALUES (?, ?)", image_rows)
            put_progress(db, [point], state={})
            put_status(db, state, reason)


def can_draw(store: Store, condition: str) -> bool:
    """Whether this process has the condition as the run had it. A user's own may be gone, or may have changed."""
    if condition in (*CONDITIONS, *GRADED_WARPS):
        return True
    try:
        store.load_plugins()
    except SettingsError:
        return False
    members = known_members([condition])
    stored_hashes = store.meta("setup")["hashes"]
    return bool(members) and function_hashes(members).items() <= stored_hashes.items()
