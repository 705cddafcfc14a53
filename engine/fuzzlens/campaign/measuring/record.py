"""What a run stores of its main weaknesses. It does not import torch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from safetensors.numpy import save

from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, put_meta
from fuzzlens.stats.intervals import Estimate

MOST_WEAKNESSES = 10
SUMMARY_KEYS = ("needs", "prediction", "labels", "rate", "low", "high", "severity", "images", "harm", "rows")
_KEY = "main_weaknesses"


@dataclass(frozen=True)
class MainWeakness:
    """One change at one strength, what it turns images into, and the true classes that it affects.

    Attributes:
        needs: the change's mutators.
        severity: that of each mutator that has one, or None if the campaign's own settings give the strength.
        prediction: None if no wrong class stands out.
        labels: the true classes that the rate is of.
        names_classes: whether those stand out, and are not simply all that were tried.
        images: how many of those classes were tried. The model gets each right unchanged.
        turned: how many of them turned.
        low, high: the rate's 95% interval, widened because this weakness was chosen from many.
        harm: the share of all the images that were tried, of any class, that it turns.
        checked: how many turned images the referee was shown.
        recognised: in how many of those it saw the label.
        examples: the label of each picture that is stored with it, and the model's answer.
        rows: where in the data those pictures came from; empty if they were generated.
    """

    needs: Sequence[str]
    severity: float | None
    prediction: int | None
    labels: Sequence[int]
    names_classes: bool
    images: int
    turned: int
    low: float
    high: float
    harm: float
    checked: int
    recognised: int
    examples: Sequence[Sequence[int]]
    rows: Sequence[int]

    @property
    def rate(self) -> float:
        return self.turned / self.images

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.rate, self.low, self.high)

    def summary(self) -> dict[str, Any]:
        """Its entry in `--json`."""
        return {key: getattr(self, key) for key in SUMMARY_KEYS}


@dataclass(frozen=True)
class MainWeaknesses:
    """The outcome of measuring, the most harmful weakness first.

    Attributes:
        images: how many images it drew.
        changes: how many changes it tried on them.
        unrecognised: how many weaknesses were left out, because the referee no longer saw the label in their images.
        problem: why nothing was measured, if so.
    """

    weaknesses: Sequence[MainWeakness] = ()
    images: int = 0
    changes: int = 0
    passes: int = 0
    referee: str | None = None
    unrecognised: int = 0
    problem: str = ""
    pictures: dict[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, store: Store, *, with_pictures: bool = False) -> "MainWeaknesses | None":
        """None if the run has not been measured."""
        plain = store.meta(_KEY)
        if plain is None:
            return None
        weaknesses = [MainWeakness(**weakness) for weakness in plain["weaknesses"]]
        return cls(**{**plain, "weaknesses": weaknesses}, pictures=store.constants(_KEY) if with_pictures else {})

    def pictures_of(self, number: int) -> np.ndarray:
        """The uint8 `[examples, H, W, C]` turned images of the weakness in this place."""
        return self.pictures[str(number)]

    def save(self, store: Store) -> None:
        plain = {key: value for key, value in asdict(self).items() if key != "pictures"}
        with transaction(store.folder, write=True) as db:
            put_meta(db, **{_KEY: plain})
            db.execute("REPLACE INTO constants (name, safetensors) VALUES (?, ?)", (_KEY, save(self.pictures)))


def main_weaknesses(store: Store) -> Sequence[MainWeakness]:
    """A run's main weaknesses; none if it has not been measured."""
    measured = MainWeaknesses.of(store)
    return measured.weaknesses if measured else []
