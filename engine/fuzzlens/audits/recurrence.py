"""Whether a patch recurs almost pixel for pixel, as a stamp does. Real content is only ever somewhat alike."""

from dataclasses import dataclass

import numpy as np
import scipy.ndimage
from torch import Tensor

from fuzzlens.audits.boxes import PixelBox
from fuzzlens.audits.marks import Matcher, Overlay, cut_out, edges

FEWEST_COPIES = 3
_COPIES_SHARE = 0.3  # of the class's images, the likest of which are taken for copies
_AGREED = 0.6  # of the greatest agreement on an edge
_MOST_SHORTFALL = 0.22  # beside an exact mark, digits of one class also agree fairly well
_FAINT_EDGE = 0.03  # the square of an edge's strength, below which agreeing on it means little
# A mark must be on more than this share of its class's images, and may be on up to this share of the others.
_LEAST_OF_CLASS = 0.15
_MOST_OF_OTHERS = 0.2
_LEAST_GAP = 0.3
_LEAST_RATIO = 1.5
_THRESHOLD_SHARES = (0.25, 0.45)  # of the way from a chance likeness to a copy's
_THRESHOLD_SPREADS = 2


@dataclass(frozen=True)
class Recurrence:
    """How like a pattern its copies are, how like it other images come by chance, and how much that varies."""

    of_copies: float
    by_chance: float
    chance_spread: float = 0

    @classmethod
    def of(cls, in_class: np.ndarray, in_others: np.ndarray) -> "Recurrence":
        """From the likenesses of the class's images and of other classes'."""
        if len(in_class) < FEWEST_COPIES or len(in_others) == 0:
            return cls(0, 0)
        rank = max(FEWEST_COPIES, round(_LEAST_OF_CLASS * len(in_class)))
        low, high = np.quantile(in_others, [_MOST_OF_OTHERS, 1 - _MOST_OF_OTHERS]).tolist()
        return cls(float(np.sort(in_class)[-rank]), high, high - low)

    @property
    def gap(self) -> float:
        return self.of_copies - self.by_chance

    @property
    def is_exact(self) -> bool:
        return self.gap >= _LEAST_GAP and self.of_copies >= _LEAST_RATIO * self.by_chance

    @property
    def threshold(self) -> float:
        """The likeness from which an image has the pattern. It is low if it can be, for copies on busy grounds."""
        lowest, highest = (share * self.gap for share in _THRESHOLD_SHARES)
        return self.by_chance + float(np.clip(_THRESHOLD_SPREADS * self.chance_spread, lowest, highest))


@dataclass(frozen=True)
class Common:
    """What a donor's patch has in common with its likest copies.

    Attributes:
        box: where that lies in the donor.
        pattern: its edges, for a `Matcher`.
    """

    box: PixelBox
    pattern: Tensor
    overlay: Overlay
    recurrence: Recurrence


class CopyFinder:
    """Looks for copies of a patch in some images of its class, `own`, against some of other classes."""

    def __init__(self, own: np.ndarray, others: np.ndarray) -> None:
        self._own = own
        self._matcher = Matcher(np.concatenate([own, others]))
        self._copies = max(FEWEST_COPIES + 1, round(_COPIES_SHARE * len(own)))

    def _match(self, pattern: Tensor) -> tuple[Recurrence, np.ndarray, np.ndarray]:
        """The recurrence; the class's images, the likest first; and the corner of the pattern in each."""
        likenesses, corners = self._matcher.best(pattern)
        in_class, in_others = np.split(likenesses, [len(self._own)])
        likest = np.argsort(-in_class, kind="stable")
        return Recurrence.of(in_class, in_others), likest, corners[likest]

    def rough_gap(self, donor: np.ndarray, box: PixelBox) -> float:
        """The gap of the patch as it is, with whatever lies under and around a mark."""
        return self._match(edges(donor[None, box.rows, box.columns])[0])[0].gap

    def common_to(self, donor: np.ndarray, box: PixelBox) -> Common:
        """Average the patch with its likest copies. What lies under a mark averages out, so its own extent shows."""
        box = box.grown(1, donor.shape)
        pattern = edges(donor[None])[0, :, box.rows, box.columns]
        margin = max(2, round(0.08 * max(donor.shape[:2])))
        for taken in (max(FEWEST_COPIES + 1, self._copies // 2), self._copies, self._copies):
            _, likest, corners = self._match(pattern)
            copies = self._own[likest[:taken]]
            around = edges(cut_out(copies, corners[:taken] - margin, box.width + 2 * margin, box.height + 2 * margin))
            left, top = box.x - margin, box.y - margin
            extent = _extent(around, box.at(margin, margin))
            box = extent.at(left + extent.x, top + extent.y).within(donor.shape)
            extent = box.at(box.x - left, box.y - top)
            pattern = around.mean(0)[:, extent.rows, extent.columns]
        recurrence, likest, corners = self._match(pattern)
        windows = cut_out(self._own[likest[:taken]], corners[:taken] - 1, box.width + 2, box.height + 2)
        return Common(box, pattern, Overlay.common_to(windows), recurrence)


def _extent(around: Tensor, start: PixelBox) -> PixelBox:
    """The box of the edges that the copies agree on, of those that reach into `start` or lie close to one that does.

    `around` are the edges of each copy and its surroundings, `[copies, 2C, h, w]`.
    """
    agreement = (around.mean(0).square().mean(0) / (around.square().mean((0, 1)) + _FAINT_EDGE)).numpy()
    greatest = agreement[start.rows, start.columns].max()
    is_agreed = agreement >= max(_AGREED * greatest, greatest - _MOST_SHORTFALL)
    gap = max(1, round(0.04 * max(agreement.shape)))
    pieces, _ = scipy.ndimage.label(scipy.ndimage.maximum_filter(is_agreed, 2 * gap + 1))
    reaching = pieces[start.rows, start.columns][is_agreed[start.rows, start.columns]]
    rows, columns = np.nonzero(is_agreed & np.isin(pieces, reaching))
    return PixelBox(int(columns.min()), int(rows.min()), int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1)
