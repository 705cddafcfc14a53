"""A training step that a CUDA GPU records once and then replays.

A GAN's step is thousands of tiny kernels, and Python takes longer to launch one than the GPU takes to run it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from fuzzlens.gan.learning import Losses

_WARM_UPS = 3  # ordinary steps, in which optimisers make their state and cuDNN picks its algorithms


class RecordedStep:
    """Calls `step`, or on CUDA replays its graph with the new inputs.

    So `step` must take everything that varies as an input, with the same shapes each time, and never wait for the GPU.
    On CUDA it gets each number as a tensor.
    """

    def __init__(self, step: Callable[..., Losses], device: torch.device) -> None:
        self._step = step
        self._device = device
        self._warm_ups_done = 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._losses: Losses = {}

    def __call__(self, *inputs: Tensor | float) -> Losses:
        if self._device.type != "cuda":
            return self._step(*inputs)
        tensors = [x if isinstance(x, Tensor) else torch.full((), float(x), device=self._device) for x in inputs]
        if self._warm_ups_done < _WARM_UPS:
            return self._warm_up(tensors)
        if self._graph is None:
            self._graph = self._record(tensors)
        for recorded, new in zip(self._inputs, tensors, strict=True):
            recorded.copy_(new)
        self._graph.replay()
        return self._losses

    def _warm_up(self, tensors: list[Tensor]) -> Losses:
        """An ordinary step. PyTorch asks for it to be on a stream of its own, as the recording will be."""
        self._warm_ups_done += 1
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            losses = self._detached_step(tensors)
        torch.cuda.synchronize()
        return losses

    def _record(self, tensors: list[Tensor]) -> torch.cuda.CUDAGraph:
        self._inputs = [tensor.clone() for tensor in tensors]
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self._losses = self._detached_step(self._inputs)
        return graph

    def _detached_step(self, tensors: list[Tensor]) -> Losses:
        """The step's losses without their history, which would tie the next step to this one's stream."""
        with _fastest_convolutions():
            return {name: loss.detach() for name, loss in self._step(*tensors).items()}


@contextmanager
def _fastest_convolutions() -> Iterator[None]:
    """Let cuDNN time its algorithms, and take any. A warp's gradient keeps a GPU's training from repeating anyway."""
    cudnn = torch.backends.cudnn
    before = cudnn.benchmark, cudnn.deterministic
    cudnn.benchmark, cudnn.deterministic = True, False
    try:
        yield
    finally:
        cudnn.benchmark, cudnn.deterministic = before
