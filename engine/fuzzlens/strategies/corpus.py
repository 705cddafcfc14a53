"""The images that may be mutated further: the seeds, then a ring of kept mutants."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzlens.records import Arrays
from fuzzlens.strategies.base import Lineages

MAX_MUTANTS = 20_000
MAX_BYTES = 256 * 2**20


class Corpus:
    """Images stay on the device and bookkeeping on the host. A full ring drops its oldest mutant, never a seed.

    Each entry carries its whole lineage, so dropping an ancestor loses nothing. Entries are numbered by `serial`
    in order of arrival, seeds first.
    """

    def __init__(self, seeds: Tensor, link_shape: tuple[int, int]) -> None:
        self._seeds = self._added = self._journalled = len(seeds)
        self._ring = max(1, min(MAX_MUTANTS, MAX_BYTES // (2 * seeds[0].numel())))
        slots = self._seeds + self._ring
        self.images, self.references = seeds.new_empty((2, slots, *seeds.shape[1:]))
        self.images[: self._seeds] = self.references[: self._seeds] = seeds
        self.lineages = Lineages(
            np.arange(slots), np.zeros(slots, np.int64), np.zeros(slots, bool), np.zeros((slots, *link_shape))
        )
        self.uses = np.zeros(slots, np.int32)
        self.retired = np.zeros(slots, bool)

    def __len__(self) -> int:
        return min(self._added, self._seeds + self._ring)

    @property
    def _oldest_mutant(self) -> int:
        return max(self._seeds, self._added - self._ring)

    def _slots(self, serials: np.ndarray) -> np.ndarray:
        return self._seeds + (serials - self._seeds) % self._ring

    def newest_first(self) -> np.ndarray:
        mutants = self._slots(np.arange(self._oldest_mutant, self._added))
        return np.concatenate([np.arange(self._seeds), mutants])[::-1]

    def add(self, images: Tensor, references: Tensor, lineages: Lineages) -> None:
        self._write(np.arange(self._added, self._added + len(images)), images, references, lineages)
        self._added += len(images)

    def _write(self, serials: np.ndarray, images: Tensor, references: Tensor, lineages: Lineages) -> None:
        last = slice(-self._ring, None)  # more would write some slots twice, in no fixed order
        slots = self._slots(serials[last])
        on_device = torch.from_numpy(slots).to(images.device)
        self.images[on_device], self.references[on_device] = images[last], references[last]
        for name, column in vars(self.lineages).items():
            column[slots] = getattr(lineages, name)[last]
        self.uses[slots], self.retired[slots] = 0, False

    def state(self) -> Arrays:
        size = len(self)
        return {
            "added": np.array([self._added]),
            "uses": self.uses[:size].copy(),
            "retired": self.retired[:size].copy(),
        }

    def journal(self) -> tuple[Arrays, int]:
        serials = np.arange(max(self._journalled, self._oldest_mutant), self._added)
        self._journalled, slots = self._added, self._slots(serials)
        on_device = torch.from_numpy(slots).to(self.images.device)
        images, references = (stack[on_device].cpu().numpy() for stack in (self.images, self.references))
        entries = {"serial": serials, "images": images, "references": references, **vars(self.lineages[slots])}
        return entries, self._oldest_mutant

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        for entries in journal:
            images, references = (torch.tensor(entries[key]).to(self.images.device) for key in ("images", "references"))
            lineages = Lineages(**{name: entries[name] for name in vars(self.lineages)})
            self._write(entries["serial"], images, references, lineages)
        self._added = self._journalled = int(state["added"][0])
        self.uses[: len(self)], self.retired[: len(self)] = state["uses"], state["retired"]
