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


def side_by_side(left: Tensor, right: Tensor) -> Tensor:
    """Two `[batch, n]` matrices as one `[batch, 2n]`, in which their columns take turns."""
    if not left.is_cpu:
        return torch.stack([left, right], 2).flatten(1)
    return torch.from_numpy(np.stack([_array(left), _array(right)], 2)).flatten(1)


def differs(values: Tensor, other: int) -> Tensor:
    if not values.is_cpu:
        return values != other
    return torch.from_numpy(_array(values) != other)


def row_counts(marks: Tensor) -> Tensor:
    """How many are marked in each row of a bool matrix."""
    if not marks.is_cpu:
        return marks.sum(1)
    return torch.from_numpy(_array(marks).view(np.uint8).sum(1, dtype=np.int32))


def largest_in_turn(values: Tensor, count: int) -> Tensor:
    """The columns of each row's `count` largest values, `[batch, count]`. A tie goes to the lower column."""
    if not values.is_cpu:
        remaining = values.clone()
        largest = []
        for _ in range(count):
            largest.append(remaining.max(1, keepdim=True).indices)
            remaining.scatter_(1, largest[-1], -torch.inf)
        return torch.cat(largest, 1)
    matrix = _array(values).copy()
    rows = np.arange(len(matrix))
    columns = np.empty((len(matrix), count), np.int64)
    for rank in range(count):
        columns[:, rank] = matrix.argmax(1)
        matrix[rows, columns[:, rank]] = -np.inf
    return torch.from_numpy(columns)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy()
