"""Comparisons and counts over a whole batch's neurons. On a CPU, NumPy does them about five times faster than PyTorch.

Both ways give the same values, and none passes a gradient.
"""

import numpy as np
import torch
from torch import Tensor


def above(values: Tensor, bounds: Tensor | float) -> Tensor:
    """Where a value is greater than its bound. The two broadcast."""
    if not values.is_cpu:
        return values > bounds
    return torch.from_numpy(_array(values) > (_array(bounds) if isinstance(bounds, Tensor) else bounds))


def within(values: Tensor, floors: Tensor, ceilings: Tensor, rows: Tensor) -> Tensor:
    """Where the `[batch, n]` values lie between their `[n]` bounds or on one, in the rows that bool `rows` marks."""
    if not values.is_cpu:
        return (values >= floors) & (values <= ceilings) & rows[:, None]
    is_within = (_array(values) >= _array(floors)) & (_array(values) <= _array(ceilings))
    is_within[~_array(rows)] = False
    return torch.from_numpy(is_within)


def differs(values: Tensor, other: int) -> Tensor:
    if not values.is_cpu:
        return values != other
    return torch.from_numpy(_array(values) != other)


def row_counts(marks: Tensor) -> Tensor:
    """How many are marked in each row of a bool matrix."""
    if not marks.is_cpu:
        return marks.sum(1)
    return torch.from_numpy(_array(marks).view(np.uint8).sum(1, dtype=np.int32))


def first_largest(values: Tensor) -> Tensor:
    """The column of each row's largest value, `[batch, 1]`. A tie goes to the lower column."""
    if not values.is_cpu:
        return values.max(1, keepdim=True).indices
    return torch.from_numpy(_array(values).argmax(1)[:, None])


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy()
