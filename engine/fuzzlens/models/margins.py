"""How far one class, or one neuron, is ahead of the rest."""

import torch
from torch import Tensor


def lead(values: Tensor, columns: Tensor) -> Tensor:
    """How far each row's chosen column is above the largest of its others, `[batch]`."""
    chosen = columns[:, None]
    largest_other = values.scatter(1, chosen, torch.finfo(values.dtype).min).amax(1)
    return values.gather(1, chosen)[:, 0] - largest_other
