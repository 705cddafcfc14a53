"""What each mutator has yielded, and how hard each seed has been tried."""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.records import MUTATOR_TOTALS, NO_SEED, Arrays
from fuzzlens.strategies import Outcome, Proposal
from fuzzlens.strategies.lineages import OPERATOR, Lineages


class SearchEffort:
    """Running totals for each mutator and each seed. An input is credited to the last mutator of its lineage."""

    def __init__(self, mutators: int, seed_images: Tensor) -> None:
        seeds = len(seed_images)
        self._seed_images = seed_images
        self.arrays: Arrays = {f"mutators/{name}": np.zeros(mutators, np.int64) for name in MUTATOR_TOTALS}
        self.arrays["seeds/tries"] = np.zeros(seeds, np.int64)
        self.arrays["seeds/margin"] = np.full(seeds, np.inf, np.float32)  # the closest that each came to failing
        self.arrays["seeds/mutators"] = np.zeros((seeds, mutators), bool)  # which each has been tried with
        self.arrays["has_changed_a_seed"] = np.array([seeds == 0])

    def add(self, proposal: Proposal, outcome: Outcome) -> None:
        mutators = proposal.lineages.last_mutator
        amounts = {
            "inputs": np.ones_like(mutators),
            "passes": proposal.passes,
            "invalid": outcome.invalid,
            "gains": outcome.gain > 0,
            "failures": outcome.failed,
        }
        for name, amount in amounts.items():
            np.add.at(self.arrays[f"mutators/{name}"], mutators, amount.astype(np.int64))

        seeds = proposal.lineages.seed
        has_seed = seeds != NO_SEED
        np.add.at(self.arrays["seeds/tries"], seeds[has_seed], 1)
        measured = has_seed & outcome.valid
        np.minimum.at(self.arrays["seeds/margin"], seeds[measured], outcome.margin[measured])
        if "seeds/mutators" in self.arrays:  # a run of format 1 began without it
            self._mark_tried(proposal.lineages, has_seed)
        if not self.arrays.get("has_changed_a_seed", True):  # nearly always, only the first batch is looked at
            unchanged = self._seed_images[torch.from_numpy(seeds)]
            self.arrays["has_changed_a_seed"][0] = not torch.equal(proposal.images.cpu(), unchanged)

    def _mark_tried(self, lineages: Lineages, has_seed: np.ndarray) -> None:
        is_used = np.arange(lineages.links.shape[1]) < lineages.depth[:, None]
        rows, positions = np.nonzero(is_used & has_seed[:, None])
        mutators = lineages.links[rows, positions, OPERATOR].astype(np.int64)
        self.arrays["seeds/mutators"][lineages.seed[rows], mutators] = True

    def state(self) -> Arrays:
        return {name: array.copy() for name, array in self.arrays.items()}
