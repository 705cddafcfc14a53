"""A model that is a Python object: a module, a graph or any other callable."""

from typing import Any

import torch
from torch import nn

from fuzzlens.models.black_boxes.functions import from_function
from fuzzlens.models.black_boxes.torch_graphs import from_graph_object
from fuzzlens.models.network import Network


def is_graph(model: Any) -> bool:
    return isinstance(model, torch.jit.ScriptModule | torch.export.ExportedProgram)


def is_function(model: Any) -> bool:
    """Whether it can only be called. The `module()` of an exported program is one, since it refuses `eval`."""
    if isinstance(model, nn.Module):
        return isinstance(model, torch.fx.GraphModule) and "eval" in vars(model)
    return callable(model)


def network_of(name: str, model: Any) -> Network:
    """The network around a Python caller's model. A module or a graph is copied, and never changed."""
    if is_graph(model):
        return from_graph_object(name, model)
    if is_function(model):
        return from_function(name, model)
    return Network.copy_of(name, model)
