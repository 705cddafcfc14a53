"""The images that may be mutated further: the seeds, then a ring of kept mutants."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models.transfers import download, upload
from fuzzlens.records import Arrays
from fuzzlens.strategies.lineages import Lineages

MAX_MUTANTS = 20_000
MAX_BYTES = 256 * 2**20


class Corpus:
    """The seeds, followed by a ring buffer of mutants. A full ring drops its oldest mutant, and never a seed.

    Images stay on the device, and their bookkeeping on the host. Each entry carries its whole lineage, so dropping
    an ancestor loses nothing. An entry's *serial* is its number in order of arrival, seeds first, and its *slot* is
    its row in the arrays.
    """

    def __init__(self, seeds: Tensor, link_shape: tuple[int, int]) -> None:
        self._seed_count = len(seeds)
        self._added = len(seeds)
        self._journalled = len(seeds)
        entry_bytes = 2 * seeds[0].numel()  # an image and its reference
        self._ring_size = max(1, min(MAX_MUTANTS, MAX_BYTES // entry_bytes))
        slots = self._seed_count + self._ring_size
        self.images = seeds.new_empty((slots, *seeds.shape[1:]))
        self.images[: len(seeds)] = seeds
        self.references = torch.empty_like(self.images)
        self.references[: len(seeds)] = seeds
        self.lineages = Lineages(
            seed=np.arange(slots),
            depth=np.zeros(slots, np.int64),
            moved=np.zeros(slots, bool),
            links=np.zeros((slots, *link_shape)),
        )
        self.uses = np.zeros(slots, np.int32)  # how often each has been selected
        self.retired = np.zeros(slots, bool)  # whether its latest mutants gained nothing

    def __len__(self) -> int:
        return min(self._added, self._seed_count + self._ring_size)

    @property
    def _oldest_mutant(self) -> int:
        """The serial of the oldest mutant that is still held."""
        return max(self._seed_count, self._added - self._ring_size)

    def _slots_of(self, mutant_serials: np.ndarray) -> np.ndarray:
        return self._seed_count + (mutant_serials - self._seed_count) % self._ring_size

    def newest_first(self) -> np.ndarray:
        """The slots of all entries, from the newest mutant back to the first seed."""
        mutants = self._slots_of(np.arange(self._oldest_mutant, self._added))
        return np.concatenate([np.arange(self._seed_count), mutants])[::-1]

    def add(self, images: Tensor, references: Tensor, lineages: Lineages) -> None:
        self._write(np.arange(self._added, self._added + len(images)), images, references, lineages)
        self._added += len(images)

    def _write(self, serials: np.ndarray, images: Tensor, references: Tensor, lineages: Lineages) -> None:
        newest = slice(-self._ring_size, None)  # more would write some slots twice, in no fixed order
        slots = self._slots_of(serials[newest])
        device_slots = upload(slots, images.device)
        self.images[device_slots] = images[newest]
        self.references[device_slots] = references[newest]
        for name, column in vars(self.lineages).items():
            column[slots] = getattr(lineages, name)[newest]
        self.uses[slots] = 0
        self.retired[slots] = False

    def state(self) -> Arrays:
        return {
            "added": np.array([self._added]),
            "uses": self.uses[: len(self)].copy(),
            "retired": self.retired[: len(self)].copy(),
        }

    def journal(self) -> tuple[Arrays, int]:
        """The mutants added since the last call, and the oldest serial that is still needed."""
        serials = np.arange(max(self._journalled, self._oldest_mutant), self._added)
        self._journalled = self._added
        slots = self._slots_of(serials)
        device_slots = upload(slots, self.images.device)
        held = {"images": self.images, "references": self.references}
        on_host = download({name: images.index_select(0, device_slots) for name, images in held.items()})
        entries = {
            "serial": serials,
            "images": on_host["images"].numpy(),
            "references": on_host["references"].numpy(),
            **vars(self.lineages[slots]),
        }
        return entries, self._oldest_mutant

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        for entries in journal:
            images = torch.tensor(entries["images"]).to(self.images.device)
            references = torch.tensor(entries["references"]).to(self.images.device)
            lineages = Lineages(**{name: entries[name] for name in vars(self.lineages)})
            self._write(entries["serial"], images, references, lineages)
        self._added = int(state["added"][0])
        self._journalled = self._added
        self.uses[: len(self)] = state["uses"]
        self.retired[: len(self)] = state["retired"]
