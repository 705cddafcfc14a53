"""Finding by trial where the images of a batch lie in a layer's output.

Most layers put the batch first. PyTorch's attention and recurrent modules put the tokens first by default, and some
models fold windows or tokens into the batch axis. So the model is run on two images and on three, and the outputs are
compared.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

TRIAL_BATCHES = (2, 3)


@dataclass(frozen=True)
class BatchAxis:
    """The axis of an output along which the images lie.

    It may have several rows for each image. If those are `interleaved`, the images take turns: a, b, a, b.
    """

    axis: int = 0
    interleaved: bool = False

    def to_front(self, output: Tensor, batch: int) -> Tensor:
        """The output with that axis first, and each image's rows together."""
        if self.axis:
            output = output.movedim(self.axis, 0)
        if self.interleaved:
            output = output.unflatten(0, (-1, batch)).transpose(0, 1).flatten(0, 1)
        return output


@dataclass(frozen=True)
class OutputSummary:
    """What a trial keeps of one output: its shape and, for each axis, the mean size of each slice along it."""

    shape: tuple[int, ...]
    profiles: list[Tensor]

    @classmethod
    def of(cls, output: Tensor) -> "OutputSummary":
        sizes = output.detach().abs().float()
        profiles = [sizes.mean([other for other in range(sizes.ndim) if other != axis]) for axis in range(sizes.ndim)]
        return cls(tuple(output.shape), profiles)


def find_batch_axis(of_two: OutputSummary, of_three: OutputSummary) -> BatchAxis | None:
    """The batch axis of an output, given that of two images and of the same two with a third.

    It is None for an output that is no function of each image, such as a learnt table of positions.
    """
    if len(of_two.shape) != len(of_three.shape):
        return None
    changed = [axis for axis, size in enumerate(of_two.shape) if size != of_three.shape[axis]]
    if len(changed) != 1:
        return None
    (axis,) = changed
    rows_per_image, left_over = divmod(of_two.shape[axis], 2)
    if left_over or of_three.shape[axis] != 3 * rows_per_image:
        return None
    if rows_per_image == 1:
        return BatchAxis(axis)
    two = of_two.profiles[axis]
    three = of_three.profiles[axis]
    error_if_together = torch.dist(two, three[: len(two)])
    error_if_interleaved = torch.dist(two, three.view(-1, 3)[:, :2].flatten())
    return BatchAxis(axis, interleaved=bool(error_if_interleaved < error_if_together))
