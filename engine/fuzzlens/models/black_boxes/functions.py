"""Any Python callable from images to class scores."""

import hashlib
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from fuzzlens.errors import ModelError, describe
from fuzzlens.importing import code_digest
from fuzzlens.models.devices import is_out_of_memory
from fuzzlens.models.network import BlackBox, Network
from fuzzlens.records import Fact


class FunctionModel(BlackBox):
    """Gives a callable a contiguous `[batch, C, H, W]` float tensor on the CPU.

    The callable may return tensors, arrays or lists of numbers, alone or inside a tuple or a dict.
    """

    kind = "a function"

    def __init__(self, name: str, function: Callable[[Tensor], Any], digest: str, advice: str) -> None:
        super().__init__(digest)
        self._name = name
        self._call = function.__call__  # type: ignore[operator]  # a bound method is never taken for a submodule
        self._advice = advice

    def forward(self, images: Tensor) -> Any:
        try:
            output = self._call(images.cpu().contiguous())
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise ModelError(
                f"{self._name} was given images as a float tensor of shape {tuple(images.shape)}, and raised "
                f"{describe(error)}. {self._advice}"
            ) from error
        if output is None or isinstance(output, nn.Module):
            raise ModelError(f"{self._name} was given images, and returned no scores. {self._advice}")
        return output


def from_function(name: str, function: Callable[[Tensor], Any]) -> Network:
    """The network around a Python caller's function."""
    advice = "It must take N×C×H×W images on the CPU, and return a score for each class."
    text = f"{name} is a function, which is known by its code and its answers."
    return Network(name, FunctionModel(name, function, code_digest(function), advice), facts=(Fact("Weights", text),))


def from_function_in_file(source: str, function: Callable[[Tensor], Any], file_content: bytes) -> Network:
    """The network around the function that `file.py:function` names."""
    advice = (
        "A function that scores images must take N×C×H×W on the CPU. One that builds a model must need no arguments."
    )
    file_digest = hashlib.sha256(file_content).hexdigest()
    _, _, name = source.rpartition(":")
    text = f"{name} is a function in a file with the SHA-256 hash {file_digest[:16]}…."
    module = FunctionModel(source, function, f"{file_digest}:{name}", advice)
    return Network(source, module, facts=(Fact("Weights", text),))
