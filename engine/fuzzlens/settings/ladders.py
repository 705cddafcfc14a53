"""How a condition's parameters follow from its severity and the size of the image."""

import math
from dataclasses import dataclass

import numpy as np

MAX_SEVERITY = 5
WHOLE_SEVERITIES = np.arange(MAX_SEVERITY + 1)

DIGIT_SIDE = 28
SMALL_SIDE = 32
LARGE_SIDE = 224

ImageShape = tuple[int, int, int]
"""Height, width and channels."""


def is_digit_sized(shape: ImageShape) -> bool:
    """Whether images of this shape get the strengths for digits: they are grey, and under 32 pixels a side."""
    height, width, channels = shape
    return channels == 1 and min(height, width) < SMALL_SIDE


def has_published_table(shape: ImageShape) -> bool:
    """Whether images of this shape are those of CIFAR-10-C or ImageNet-C."""
    return shape[:2] in ((SMALL_SIDE, SMALL_SIDE), (LARGE_SIDE, LARGE_SIDE))


@dataclass(frozen=True)
class Ladder:
    """One parameter of a condition, at each whole severity, in three tables.

    Between `small` and `large`, values are interpolated on the logarithm of the image's shorter side. Beyond them,
    lengths keep their share of the side, and other values stay as they are.

    Attributes:
        neutral: the value at severity 0; None for a parameter that has no effect there.
        digits, small, large: the values at severities 1 to 5 for 28 px grey, 32 px and 224 px images.
        is_length: whether it is measured in pixels.
    """

    neutral: float | None
    digits: tuple[float, ...]
    small: tuple[float, ...]
    large: tuple[float, ...]
    is_length: bool = False

    def steps(self, shape: ImageShape) -> np.ndarray:
        """The values at severities 0 to 5, for images of this shape."""
        side = min(shape[:2])
        if is_digit_sized(shape):
            values = self._resized(self.digits, side / DIGIT_SIDE)
        else:
            largeness = math.log(side / SMALL_SIDE) / math.log(LARGE_SIDE / SMALL_SIDE)
            largeness = min(max(largeness, 0), 1)
            small = self._resized(self.small, side / SMALL_SIDE)
            large = self._resized(self.large, side / LARGE_SIDE)
            values = (1 - largeness) * small + largeness * large
        neutral = values[0] if self.neutral is None else self.neutral
        return np.array([neutral, *values])

    def _resized(self, values: tuple[float, ...], factor: float) -> np.ndarray:
        if self.is_length:
            return np.array(values, float) * factor
        return np.array(values, float)


def at_any_size(neutral: float | None, values: tuple[float, ...]) -> Ladder:
    """A ladder that is the same for every image."""
    return Ladder(neutral, digits=values, small=values, large=values)


def severity_at(steps: tuple[float, ...], values: np.ndarray | float) -> np.ndarray:
    """The inverse of `between_steps`, for rising `steps`. Past severity 5 it goes on at the rate of the last step."""
    excess = np.maximum(np.asarray(values) - steps[-1], 0)
    return np.interp(values, steps, WHOLE_SEVERITIES) + excess / (steps[-1] - steps[-2])


def between_steps(steps: np.ndarray | tuple[float, ...], severities: np.ndarray) -> np.ndarray:
    """The value at each severity, on straight lines between the `steps` for severities 0 to 5."""
    return np.interp(severities, WHOLE_SEVERITIES, steps)
