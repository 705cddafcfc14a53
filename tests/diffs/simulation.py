"""Simulated answers of models whose true accuracies are known."""

import numpy as np

CONDITIONS = [f"condition_{number}" for number in range(22)]
CLASSES = 10


def simulate_pair(seed, images, *, shared=1.0, own=0.5, loss=None):
    """The right answers of two equally good models, and the labels.

    An image is hard for both models by a `shared` amount and for each by its `own`, under all conditions alike, so its
    copies fail together. `loss` is a (condition, amount) by which the second model finds that condition harder.
    """
    rng = np.random.default_rng(seed)
    harm = np.concatenate([[0], np.outer(rng.uniform(0, 0.6, len(CONDITIONS)), range(1, 6)).ravel()])
    ease = 2 + shared * rng.normal(size=(images, 1)) - harm
    old_margin, new_margin = (
        ease + own * rng.normal(size=(images, 1)) + 0.3 * rng.normal(size=ease.shape) for _ in range(2)
    )
    if loss:
        condition, amount = loss
        first = 1 + 5 * CONDITIONS.index(condition)
        new_margin[:, first : first + 5] -= amount
    return old_margin > 0, new_margin > 0, rng.integers(CLASSES, size=images)
