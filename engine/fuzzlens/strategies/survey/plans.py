"""The inputs that a survey means to try, before any image is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

NO_GOAL = -1


class Purpose(IntEnum):
    """Why an input is tried."""

    EXPLORE = 0  # a strong change to a seed, to see which wrong classes it brings near
    APPROACH = 1  # another try at a goal that is open
    WEAKEN = 2  # a milder version of a failure
    PROBE = 3  # a mild change alone, so that it can then be tried in a pair
    PAIR = 4


@dataclass(frozen=True)
class Plans:
    """Planned inputs as parallel arrays.

    Attributes:
        link: the last or only mutation of each.
        first_link: the mutation before it, which only a pair has.
        goal: the row in the table of goals that it serves, or `NO_GOAL`.
        share: the factor by which its link was weakened, or 1.
    """

    purpose: np.ndarray
    seed: np.ndarray
    link: np.ndarray
    first_link: np.ndarray
    goal: np.ndarray
    share: np.ndarray

    @classmethod
    def of(
        cls,
        purpose: Purpose,
        seed: np.ndarray,
        link: np.ndarray,
        *,
        first_link: np.ndarray | None = None,
        goal: np.ndarray | None = None,
        share: np.ndarray | None = None,
    ) -> "Plans":
        return cls(
            purpose=np.full(len(seed), purpose),
            seed=seed,
            link=link,
            first_link=link if first_link is None else first_link,
            goal=np.full(len(seed), NO_GOAL) if goal is None else goal,
            share=np.ones(len(seed)) if share is None else share,
        )

    @classmethod
    def joined(cls, parts: Sequence["Plans"]) -> "Plans":
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])})

    def __len__(self) -> int:
        return len(self.seed)

    def __getitem__(self, rows: np.ndarray) -> "Plans":
        return Plans(**{name: column[rows] for name, column in vars(self).items()})
