"""Whether a model resizes the images that it is given, be it in its preprocessing or in its own code."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device

_MOST_COLOURS = 3  # a tensor with more channels is a feature map


class _Resizes(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.sizes: list[str] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is F.interpolate and result.shape[1] <= _MOST_COLOURS and result.shape != args[0].shape:
            self.sizes.append("×".join(map(str, result.shape[2:])))
        return result


def sizes_passed_through(model: Classifier, images: np.ndarray) -> list[str]:
    """Each size, such as `32×32`, to which these uint8 `[N, H, W, C]` images are resampled on their way."""
    with _Resizes() as resizes:
        model.answer(to_device(images, model.device))
    return list(dict.fromkeys(resizes.sizes))
