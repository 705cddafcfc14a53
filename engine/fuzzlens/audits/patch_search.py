"""A fuzzer's splice: the search for a small patch that carries a class with it into images of other classes."""

from dataclasses import dataclass

import numpy as np

from fuzzlens.audits.boxes import PixelBox
from fuzzlens.audits.reading import Work, log_odds, read_logits
from fuzzlens.models import Classifier

LARGEST_SHARE = 0.12  # of an image's area, for a patch that still counts as small
_PATCH_SIDE = 0.31  # as a share of the image's
_PATCHES_PER_SIDE = 4
_ROUNDS = ((1, None), (2, 20), (5, 5))  # each round's new hosts, and how many patches take part in it
_SHRINKING_HOSTS = 4
_SHRINKING_STEP = 0.06  # as a share of the side
_MOST_SWEEPS = 3
_EFFECT_KEPT = 0.88  # by a step of shrinking
_LEAST_SIDE = 3  # pixels


@dataclass(frozen=True)
class Patch:
    """A box of one of the donors, by its number."""

    donor: int
    box: PixelBox


@dataclass
class PatchSearch:
    """The search among `donors` of the class `label`. `hosts` are of other classes, and have these `host_logits`."""

    model: Classifier
    label: int
    donors: np.ndarray
    hosts: np.ndarray
    host_logits: np.ndarray
    rng: np.random.Generator
    _hosts_used: int = 0

    def ranked(self) -> Work[list[Patch]]:
        """Patches from all over the donors, by how far they raise the class. Only the leaders are tried again."""
        patches = [Patch(donor, box) for donor in range(len(self.donors)) for box in self._grid()]
        totals = np.zeros(len(patches))
        for new_hosts, taking_part in _ROUNDS:
            leaders = patches[:taking_part]
            effects = yield from self._effects(leaders, self._next_hosts(new_hosts))
            totals = totals[:taking_part] + new_hosts * effects
            order = np.argsort(-totals, kind="stable")
            patches[:taking_part] = [leaders[index] for index in order]
            totals = totals[order]
        return patches

    def _grid(self) -> list[PixelBox]:
        """Boxes that cover the image. The inner ones move from donor to donor, so that no mark is always cut in two."""

        def starts(side: int) -> tuple[list[int], int]:
            length = max(1, round(_PATCH_SIDE * side))
            shares = np.linspace(0, 1, _PATCHES_PER_SIDE)
            shares[1:-1] += self.rng.uniform(-0.3, 0.3) * shares[1]
            return (shares * (side - length)).round().astype(int).tolist(), length

        (tops, height), (lefts, width) = map(starts, self.donors.shape[1:3])
        return [PixelBox(x, y, width, height) for y in tops for x in lefts]

    def _next_hosts(self, count: int) -> np.ndarray:
        self._hosts_used += count
        return np.arange(self._hosts_used - count, self._hosts_used) % len(self.hosts)

    def _effects(self, patches: list[Patch], hosts: np.ndarray) -> Work[np.ndarray]:
        """How far each patch, pasted at its own place, raises the class's log-odds on the hosts, on average."""
        spliced = np.tile(self.hosts[hosts], (len(patches), 1, 1, 1, 1))
        for copies, patch in zip(spliced, patches, strict=True):
            box = patch.box
            copies[:, box.rows, box.columns] = self.donors[patch.donor, box.rows, box.columns]
        logits = yield from read_logits(self.model, spliced.reshape(-1, *self.hosts.shape[1:]), is_rough=True)
        after = log_odds(logits, self.label).reshape(len(patches), len(hosts))
        return (after - log_odds(self.host_logits[hosts], self.label)).mean(1)

    def shrunk(self, patch: Patch) -> Work[Patch]:
        """The patch with each edge moved in for as long as that costs little of its effect."""
        hosts = self._next_hosts(_SHRINKING_HOSTS)
        step = max(1, round(_SHRINKING_STEP * min(self.donors.shape[1:3])))
        (effect,) = yield from self._effects([patch], hosts)
        edges = ["left", "top", "right", "bottom"]
        for _ in range(_MOST_SWEEPS):
            for edge in list(edges):
                smaller = Patch(patch.donor, _moved_in(patch.box, edge, step))
                if min(smaller.box.width, smaller.box.height) < _LEAST_SIDE:
                    continue
                (kept,) = yield from self._effects([smaller], hosts)
                if kept >= _EFFECT_KEPT * effect:
                    patch, effect = smaller, kept
                else:
                    edges.remove(edge)
        return patch


def _moved_in(box: PixelBox, edge: str, step: int) -> PixelBox:
    x, y, width, height = box
    return {
        "left": PixelBox(x + step, y, width - step, height),
        "top": PixelBox(x, y + step, width, height - step),
        "right": PixelBox(x, y, width - step, height),
        "bottom": PixelBox(x, y, width, height - step),
    }[edge]
