"""Taking off the last steps of an ONNX graph that hide its scores: a map by label, rounding to bytes, an activation."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

_RESHAPES = ("Identity", "Squeeze", "Reshape", "Flatten")


@dataclass
class Uncovered:
    """What was taken off a graph.

    Attributes:
        is_changed: whether anything was.
        classes: the labels of its map.
        activations: by output, the sigmoid or softmax that is left to torch, where the logits behind it can be read.
    """

    is_changed: bool = False
    classes: tuple[str, ...] = ()
    activations: dict[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)


def uncover_scores(graph: Any) -> Uncovered:
    """Change an `onnx.GraphProto` in place, so that its outputs are tensors of floats."""
    uncovered = Uncovered()
    makers = {name: node for node in graph.node for name in node.output}
    # An argmax finds the same label in the logits.
    readers = Counter(name for node in graph.node if node.op_type != "ArgMax" for name in node.input)
    readers.update(output.name for output in graph.output)
    for output in graph.output:
        node = makers.get(output.name)
        if node is None or readers[output.name] > 1:
            continue
        axes = len(output.type.tensor_type.shape.dim)
        if node.op_type == "ZipMap":
            uncovered.classes = _labels_of(node)
            axes = 2
            _bypass(node)
            output.ClearField("type")  # onnxruntime works it out
            uncovered.is_changed = True
        elif node.op_type == "QuantizeLinear":
            node.output[0] = f"{output.name} in bytes"
            inputs = [node.output[0], *node.input[1:]]  # with the same scale and zero point
            graph.node.add(op_type="DequantizeLinear", input=inputs, output=[output.name])
            output.ClearField("type")
            uncovered.is_changed = True
        while node.op_type in _RESHAPES and node.input[0] in makers and readers[node.input[0]] == 1:
            axes = axes if node.op_type == "Identity" else 0
            node = makers[node.input[0]]
        if activation := _activation(node, axes):
            uncovered.activations[output.name] = activation
            _bypass(node)
            uncovered.is_changed = True
    return uncovered


def _labels_of(zip_map: Any) -> tuple[str, ...]:
    (labels,) = zip_map.attribute
    return tuple(label.decode(errors="replace") for label in labels.strings) or tuple(map(str, labels.ints))


def _activation(node: Any, axes: int) -> Callable[[Tensor], Tensor] | None:
    """The node as a function of the graph's output. `axes` is how many the node's own has, or 0 if that is unknown."""
    if node.op_type == "Sigmoid":
        return torch.sigmoid
    if node.op_type == "Softmax" and axes == 2 and all(axis.i in (1, -1) for axis in node.attribute):
        return partial(torch.softmax, dim=1)
    return None


def _bypass(node: Any) -> None:
    node.op_type = "Identity"
    node.ClearField("domain")
    node.ClearField("attribute")
