"""Simulated answers of two models whose true difference is known."""

import numpy as np

from fuzzlens.sweep.settings import SEVERITIES

CONDITIONS = [f"condition_{number}" for number in range(22)]
CLASSES = 10


def simulate_pair(
    seed: int, images: int, *, own: float = 0.5, loss: tuple[str, float] | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The right answers of two equally good models, each bool `[images, 111]`, and the labels.

    An image is hard for both models by a shared amount, with a deviation of 1, and for each by an amount of its `own`.
    Both hold under all conditions alike, so its copies fail together. `loss` is a condition, and the amount by which
    the second model finds it harder.
    """
    rng = np.random.default_rng(seed)
    harm = np.outer(rng.uniform(0, 0.6, len(CONDITIONS)), SEVERITIES).ravel()
    ease = 2 + rng.normal(size=(images, 1)) - np.concatenate([[0], harm])
    old_margin = ease + own * rng.normal(size=(images, 1)) + 0.3 * rng.normal(size=ease.shape)
    new_margin = ease + own * rng.normal(size=(images, 1)) + 0.3 * rng.normal(size=ease.shape)
    if loss:
        condition, amount = loss
        first = 1 + len(SEVERITIES) * CONDITIONS.index(condition)
        new_margin[:, first : first + len(SEVERITIES)] -= amount
    return old_margin > 0, new_margin > 0, rng.integers(CLASSES, size=images)
