"""How images came from their seeds, held as arrays so that a whole batch is handled at once.

A *lineage* is the chain of mutations from a seed to an image, and a *link* is one mutation in it. In an array, a
link is a row of floats: the number of its operator, the key that picks its noise, and then its parameters, padded
with zeros. Runs store these rows, so the columns never change.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuzzlens.records import Mutation

OPERATOR = 0
KEY = 1
FIRST_PARAMETER = 2


@dataclass(frozen=True)
class Operator:
    """A kind of step that a lineage can hold, such as a mutator, with the names of its parameters."""

    name: str
    parameters: list[str]


def blank_links(count: int, parameters: int) -> np.ndarray:
    """`count` links of zeros, each with room for this many parameters."""
    return np.zeros((count, FIRST_PARAMETER + parameters))


def operators_of(links: np.ndarray) -> np.ndarray:
    """The operator number of each link, as integers."""
    return links[:, OPERATOR].astype(np.int64)


def mutator_columns(parameters: int) -> slice:
    """The columns of a link that make up a mutator's own row: the key and its parameters."""
    return slice(KEY, FIRST_PARAMETER + parameters)


@dataclass(frozen=True)
class Lineages:
    """The lineage of each image of a batch."""

    seed: np.ndarray  # [batch], a row of the campaign's seeds, or NO_SEED if the image was generated
    depth: np.ndarray  # [batch], the number of links
    moved: np.ndarray  # [batch], whether one of them is a warp or a condition, which change the reference too
    links: np.ndarray  # [batch, greatest depth, link width]

    @classmethod
    def of_one_link(cls, seed: np.ndarray, links: np.ndarray, moved: np.ndarray | None = None) -> "Lineages":
        """The lineages of images that are each one step from their seed. `links` is `[batch, link width]`."""
        if moved is None:
            moved = np.zeros(len(seed), bool)
        return cls(seed, depth=np.ones(len(seed), np.int64), moved=moved, links=links[:, None].astype(float))

    def __getitem__(self, rows: np.ndarray) -> "Lineages":
        return Lineages(self.seed[rows], self.depth[rows], self.moved[rows], self.links[rows])

    @property
    def last_links(self) -> np.ndarray:
        """The step that made each image, `[batch, link width]`."""
        return self.links[np.arange(len(self.depth)), self.depth - 1]

    @property
    def last_mutator(self) -> np.ndarray:
        """The operator number of the step that made each image, `[batch]`."""
        return self.links[np.arange(len(self.depth)), self.depth - 1, OPERATOR].astype(np.int64)

    def mutations(self, row: int, operators: Sequence[Operator]) -> list[Mutation]:
        """One image's lineage, with names in place of numbers."""
        mutations = []
        for link in self.links[row, : self.depth[row]].tolist():
            operator = operators[int(link[OPERATOR])]
            parameters = dict(zip(operator.parameters, link[FIRST_PARAMETER:], strict=False))  # without the padding
            mutations.append(Mutation(operator.name, parameters, key=int(link[KEY])))
        return mutations
