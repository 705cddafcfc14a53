"""TorchScript, and the programs that `torch.export` writes. Loading either can run code."""

import hashlib
import logging
import re
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fuzzlens.errors import ModelError, describe
from fuzzlens.formats import require_intact
from fuzzlens.models.black_boxes.graphs import GraphInput, GraphModel, ModelFiles
from fuzzlens.models.network import Network, digest_of_tensors
from fuzzlens.models.processors import require_transformers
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
        dtype = _dtype_of_weights(module)

        def run(inputs: Tensor) -> Any:
            # Its optimiser would compile it anew for each batch size, and change the last bits as it warms up.
            with torch.jit.optimized_execution(False):
                return module(inputs.to(dtype))

        return run


def _dtype_of_weights(module: torch.jit.ScriptModule) -> torch.dtype:
    """TorchScript does not declare its input's type. It is that of its weights, which freezing makes constants."""
    graph: Any = module.inlined_graph  # its nodes last only as long as it does
    nodes = graph.findAllNodes("prim::Constant")
    constants = [node.t("value") for node in nodes if node.hasAttribute("value") and node.kindOf("value") == "t"]
    weights = [*module.parameters()] or constants
    dtypes = {weight.dtype for weight in weights if weight.ndim > 1 and weight.is_floating_point()}
    return dtypes.pop() if len(dtypes) == 1 else torch.float32


class ExportedModel(GraphModel):
    kind = "an exported program"

    def open(self, device: torch.device) -> Callable[[Tensor], Any]:
        from torch.export.passes import move_to_device_pass

        program = move_to_device_pass(_load_program(self.name, self.files.path), device)
        self.is_recurrent = bool(_RECURRENT.search(str(program.graph)))
        return program.module().requires_grad_(False)


def from_torchscript(source: str) -> Network:
    require_intact(source)
    model = TorchScriptModel(source, ModelFiles(Path(source)), GraphInput())
    model.on(_CPU)  # so that a damaged file is refused now
    return model.as_network()


def from_exported_program(source: str) -> Network:
    require_intact(source)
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
    description = _description_of_program(path)
    if re.search(r'"type": ?"cuda"', description) and not torch.cuda.is_available():
        raise ModelError(
            f"{name} was exported on a CUDA GPU, and PyTorch opens it only where there is one. Export it on the CPU: "
            "torch.export.export(model.cpu(), (images.cpu(),))."
        )
    if "transformers.modeling_outputs" in description:
        require_transformers(name)
        import transformers.modeling_outputs  # noqa: F401 (this tells PyTorch of the classes that the program returns)
    try:
        with warnings.catch_warnings(action="ignore"), _without_tracebacks(), path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise ModelError(
            f"Cannot load {name} as an exported program ({describe(error)}). "
            f"Save it again with torch.export.save, under torch {torch.__version__}."
        ) from None


def _description_of_program(path: Path) -> str:
    """The JSON in its archive, which names its devices and the class of its output."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".json")]
        return b"".join(map(archive.read, names)).decode(errors="replace")
    return ""


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """PyTorch logs why it cannot read a program, with a traceback, and raises only that it cannot. Raise the cause."""

    def keep_cause(record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1]:
            causes.append(record.exc_info[1])
        return False

    causes: list[BaseException] = []
    logger = logging.getLogger("torch.export")
    logger.addFilter(keep_cause)
    try:
        yield
    except Exception:
        if causes:
            raise causes[0] from None
        raise
    finally:
        logger.removeFilter(keep_cause)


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
