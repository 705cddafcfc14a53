"""What each mutator has yielded, and how hard each seed has been tried."""

import numpy as np

from fuzzlens.records import MUTATOR_TOTALS, Arrays
from fuzzlens.strategies import Outcome, Proposal


class SearchEffort:
    """An input is credited to the last mutator of its lineage."""

    def __init__(self, mutators: int, seeds: int) -> None:
        self.arrays: Arrays = {f"mutators/{name}": np.zeros(mutators, np.int64) for name in MUTATOR_TOTALS}
        self.arrays |= {"seeds/tries": np.zeros(seeds, np.int64), "seeds/margin": np.full(seeds, np.inf, np.float32)}

    def add(self, proposal: Proposal, outcome: Outcome) -> None:
        mutator, seed = proposal.lineages.last_mutator, proposal.lineages.seed
        amounts = {
            "inputs": np.ones_like(mutator),
            "passes": proposal.passes,
            "invalid": outcome.invalid,
            "gains": outcome.gain > 0,
            "failures": outcome.failed,
        }
        for name, amount in amounts.items():
            np.add.at(self.arrays[f"mutators/{name}"], mutator, amount.astype(np.int64))
        measured = outcome.valid & (seed >= 0)
        np.add.at(self.arrays["seeds/tries"], seed[seed >= 0], 1)
        np.minimum.at(self.arrays["seeds/margin"], seed[measured], outcome.margin[measured])
