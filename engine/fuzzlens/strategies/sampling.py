"""Weighted random choices that strategies share."""

import numpy as np
from torch import Tensor

from fuzzlens.strategies.base import SearchContext


def systematic_sample(rng: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """`count` indices in random order, each as nearly in proportion to its weight as whole numbers allow."""
    if count == 0:
        return np.empty(0, np.int64)
    totals = weights.cumsum(dtype=np.float64)
    evenly_spaced = (rng.random() + np.arange(count)) / count * totals[-1]
    return rng.permutation(np.searchsorted(totals, evenly_spaced))


def draw_columns(context: SearchContext, rng: np.random.Generator, weights: Tensor, count: int) -> Tensor:
    """`count` different columns for each row of `weights`, in proportion to them; when those run out, any.

    Dividing by exponential noise and taking the largest is weighted sampling without replacement.
    """
    noise = context.upload(rng.standard_exponential(weights.shape, np.float32))
    return ((weights + 1e-12) / noise).topk(count).indices
