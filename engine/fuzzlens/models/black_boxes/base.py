"""What every model has in common whose inside cannot be seen."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from torch import Tensor, nn


class BlackBox(nn.Module):
    """A function from images to class scores, in the shape of a module with no parts.

    Attributes:
        kind: what it is, as it reads after "is", such as `an ONNX graph`.
        digest: a hash of its files or of its code.
        channels: the number of channels that it takes, if that is known.
    """

    kind: ClassVar[str]

    def __init__(self, digest: str, channels: int | None = None) -> None:
        super().__init__()
        self.digest = digest
        self.channels = channels


def map_parts(output: Any, change: Callable[[Any], Any]) -> Any:
    """A model's output with `change` applied to it or, if it is a dict or a tuple, to each thing inside it."""
    if isinstance(output, Mapping):
        return {key: map_parts(part, change) for key, part in output.items()}
    if isinstance(output, tuple) and hasattr(output, "_asdict"):
        return map_parts(output._asdict(), change)
    is_list_of_tensors = isinstance(output, list) and all(isinstance(part, Tensor) for part in output)
    if isinstance(output, tuple) or is_list_of_tensors:
        return tuple(map_parts(part, change) for part in output)
    return change(output)
