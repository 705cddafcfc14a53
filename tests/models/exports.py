"""Exporting small models as users do."""

import warnings

import torch
from torch import nn

FUNCTIONS = """
import numpy as np
import torch
from fuzzlens.models import load_network

_model = load_network("lenet5").module.eval().requires_grad_(False)

def scores(images):
    return _model(images)

def probabilities(images):
    logits = _model(torch.from_numpy(np.asarray(images)))
    return {"probs": logits.softmax(1).double().numpy(), "note": "ignored"}

def build_function():
    return lambda images: _model(images)

def build_with_classes(classes):
    return torch.nn.Linear(784, classes)
"""


class ChannelsLastBytes(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, images):
        return self.inner(images.permute(0, 3, 1, 2).float() / 255)


def to_onnx(module, path, batch=None, example=None, has_free_size=False):
    """Export a model of digits, with a free batch size unless one is given."""
    if example is None:
        example = torch.zeros(batch or 2, 1, 28, 28)
    axes = None if batch else {"images": {0: "batch"}}
    if has_free_size:
        axes["images"] |= {2: "height", 3: "width"}
    with warnings.catch_warnings(action="ignore"):  # this exporter is the older, and many times quicker
        torch.onnx.export(module.eval(), (example,), path, input_names=["images"], dynamic_axes=axes, dynamo=False)
    return str(path)
