"""TorchScript, and the programs that `torch.export` writes. Loading either can run code."""

import hashlib
import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fuzzlens.errors import ModelError, describe
from fuzzlens.models.black_boxes.graphs import GraphInput, GraphModel, ModelFiles
from fuzzlens.models.network import Network, digest_of_tensors
from fuzzlens.records import Fact

_CPU = torch.device("cpu")
_RECURRENT = re.compile(r"aten(::|\.)(lstm|gru|rnn_tanh|rnn_relu)\b")


class TorchScriptModel(GraphModel):
    kind = "TorchScript"

    def open(self, device: torch.device) -> Callable[[Tensor], Any]:
        try:
            with warnings.catch_warnings(action="ignore"):  # that TorchScript is deprecated
                module = torch.jit.load(self.files.path, map_location=device)
        except Exception as error:
            raise ModelError(f"Cannot load {self.name} ({describe(error)}). Save it again with this torch.") from None
        module.eval()
        self.is_recurrent = bool(_RECURRENT.search(str(module.inlined_graph)))
        for weight in module.parameters():
            weight.requires_grad_(False)

        def run(inputs: Tensor) -> Any:
            # Its optimiser would compile it anew for each batch size, and change the last bits as it warms up.
            with torch.jit.optimized_execution(False):
                return module(inputs)

        return run


class ExportedModel(GraphModel):
    kind = "an exported program"

    def open(self, device: torch.device) -> Callable[[Tensor], Any]:
        from torch.export.passes import move_to_device_pass

        program = move_to_device_pass(_load_program(self.name, self.files.path), device)
        self.is_recurrent = bool(_RECURRENT.search(str(program.graph)))
        return program.module().requires_grad_(False)


def from_torchscript(source: str) -> Network:
    model = TorchScriptModel(source, ModelFiles(Path(source)), GraphInput())
    model.on(_CPU)  # so that a damaged file is refused now
    return model.as_network()


def from_exported_program(source: str) -> Network:
    takes = _input_of(source, _load_program(source, Path(source)))
    return ExportedModel(source, ModelFiles(Path(source)), takes).as_network([Fact("Input", takes.sentence)])


def from_graph_object(name: str, graph: torch.jit.ScriptModule | torch.export.ExportedProgram) -> Network:
    """The network around a copy of a Python caller's graph."""
    model: GraphModel
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        if isinstance(graph, torch.jit.ScriptModule):
            path = Path(folder, "model.pt")
            graph.save(path)
            model = TorchScriptModel(name, ModelFiles(path).copy(), GraphInput())
            weights = graph.state_dict()
        else:
            path = Path(folder, "model.pt2")
            torch.export.save(graph, path)
            model = ExportedModel(name, ModelFiles(path).copy(), _input_of(name, graph))
            weights = {**graph.state_dict, **graph.constants}
    # Two saves of one graph differ, and the hash must not.
    model.digest = hashlib.sha256(f"{model.kind} {digest_of_tensors(weights.values())}".encode()).hexdigest()
    return replace(model.as_network(), facts=(Fact("Weights", f"The weights are those of {model.kind}, as given."),))


def _load_program(name: str, path: Path) -> torch.export.ExportedProgram:
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise ModelError(
            f"Cannot load {name} as an exported program ({describe(error)}). "
            f"Save it again with torch.export.save, under torch {torch.__version__}."
        ) from None


def _input_of(name: str, program: torch.export.ExportedProgram) -> GraphInput:
    names = program.graph_signature.user_inputs
    examples = [node.meta.get("val") for node in program.graph.nodes if node.name in names]
    if len(names) != 1 or not isinstance(examples[0], Tensor):
        raise ModelError(f"{name} has {len(names)} inputs. Export it with a batch of images as its only input.")
    example = examples[0]
    takes = GraphInput.of(name, [size if isinstance(size, int) else None for size in example.shape], example.dtype)
    batch: Any = example.shape[0]
    bounds = None if isinstance(batch, int) else program.range_constraints.get(batch.node.expr)
    if bounds is None:
        return takes
    most_batch = int(bounds.upper) if bounds.upper < sys.maxsize else None
    return replace(takes, least_batch=max(1, int(bounds.lower)), most_batch=most_batch)
