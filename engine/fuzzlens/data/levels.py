"""Bringing 16-bit and floating-point pixels to 8 bits, on one scale for a whole set of images."""

from dataclasses import dataclass

import numpy as np

OVERSHOOT = 0.1  # how far resampling may carry floats past black or white, as a share of the range
_INTEGER_WHITES = (255, 1023, 4095, 16_383, 65_535)  # of 8, 10, 12, 14 and 16 bits
_DIMMEST_PEAK = 1 / 8  # floats that stay below this share of a usual white are on a scale of their own


@dataclass(frozen=True)
class Levels:
    """The darkest and the brightest value of some pixels. `kind` is `floats`, `16-bit integers` or the like."""

    kind: str
    low: float
    high: float

    @property
    def are_floats(self) -> bool:
        return self.kind == "floats"

    def joined(self, other: "Levels") -> "Levels":
        return Levels(self.kind, min(self.low, other.low), max(self.high, other.high))

    @property
    def white(self) -> float:
        """The value that is taken for white: the first usual one that is not exceeded, or else the brightest."""
        if not self.are_floats:
            return next((white for white in _INTEGER_WHITES if self.high <= white), self.high)
        if self.high <= 1 + OVERSHOOT:
            return 1
        usual = next((white for white in _INTEGER_WHITES if self.high <= white * (1 + OVERSHOOT)), None)
        if usual is None or self.high < usual * _DIMMEST_PEAK:
            return self.high
        return usual

    @property
    def is_plain(self) -> bool:
        """Whether the values fill the range that their kind usually has, so that nothing is assumed or cut off."""
        usual_whites = (1, 255) if self.are_floats else (255, 65_535)
        rounding = 1e-6 * self.white
        return self.white in usual_whites and -rounding <= self.low and self.high <= self.white + rounding

    def describe(self, whose: str) -> str:
        """What is done to these values, in a sentence or two. `whose` is as in `12 image files`."""
        text = (
            f"The pixels of {whose} are {self.kind} from {self.low:.6g} to {self.high:.6g}, and are scaled to 8 bits "
            f"with {self.white:.6g} as white."
        )
        if self.is_plain:
            return text
        if self.low < 0 or self.high > self.white:
            text += " Values beyond black or white are clipped."
        return f"{text} If the model was trained on another scale, save the images in 8 bits."


def to_eight_bits(values: np.ndarray, white: float) -> np.ndarray:
    scaled = np.nan_to_num(np.asarray(values, np.float32)) * (255 / white)
    return np.rint(scaled).clip(0, 255).astype(np.uint8)
