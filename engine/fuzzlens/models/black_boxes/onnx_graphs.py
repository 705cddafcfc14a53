"""ONNX files, which onnxruntime runs on the CPU. It is imported only to open one."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path, PurePath
from typing import Any

import torch
from torch import Tensor

from fuzzlens.errors import ModelError, describe
from fuzzlens.lfs import refuse_pointer
from fuzzlens.models.black_boxes.graphs import GraphInput, GraphModel, ModelFiles
from fuzzlens.models.black_boxes.onnx_metadata import class_names, with_declared_pixels, with_declared_shape
from fuzzlens.models.black_boxes.onnx_outputs import Uncovered, uncover_scores
from fuzzlens.models.network import Network
from fuzzlens.records import Fact
from fuzzlens.settings.model_options import LATEST_RULES
from fuzzlens.text import join_truncated

_DTYPES = {
    "tensor(float)": torch.float32,
    "tensor(float16)": torch.float16,
    "tensor(double)": torch.float64,
    "tensor(uint8)": torch.uint8,
    "tensor(int8)": torch.int8,
}
_QUANTISED_SCORES = (torch.uint8, torch.int8)
# These choose one scale for all the values in a batch.
_DYNAMIC_QUANTISATION = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"}
_ONLY_FATAL_ERRORS = 4  # every other error is raised, and so need not be logged too


class OnnxModel(GraphModel):
    """With `uncovers`, the graph runs without the last steps that hide its scores."""

    kind = "an ONNX graph"

    def __init__(self, name: str, files: ModelFiles, takes: GraphInput, *, uncovers: bool) -> None:
        super().__init__(name, files, takes)
        self._uncovers = uncovers

    def open(self, device: torch.device) -> Callable[[Tensor], Any]:
        session, uncovered = _open(self.files.path, uncovers=self._uncovers)
        (graph_input,) = session.get_inputs()
        names = _outputs_of_scores(session)

        def as_scores(name: str, output: Any) -> Any:
            if isinstance(output, list):  # a sequence of tensors
                return tuple(as_scores("", part) for part in output)
            scores = torch.from_numpy(output).float().to(device)
            return uncovered.activations[name](scores) if name in uncovered.activations else scores

        def run(inputs: Tensor) -> Any:
            outputs = session.run(names, {graph_input.name: inputs.detach().cpu().numpy()})
            scores = {name: as_scores(name, output) for name, output in zip(names, outputs, strict=True)}
            return scores[names[0]] if len(names) == 1 else scores

        return run


def from_onnx(source: str, rules: int) -> Network:
    """The network in an ONNX file, whose weights may lie in other files beside it. `rules` are `loading_rules`."""
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise ModelError(f'{source} needs onnxruntime. Install it with: pip install ".[onnx]"')
    import onnx

    path = Path(source)
    graph = _read(path)
    files = ModelFiles(path, _weight_files(path, graph))
    is_latest = rules == LATEST_RULES
    session, uncovered = _open(path, uncovers=is_latest)
    metadata = session.get_modelmeta().custom_metadata_map
    declared = metadata if is_latest else {}
    operators = {node.op_type for node in _messages_in(graph, onnx.NodeProto)}
    takes = replace(_input_of(source, session), reads_alone=bool(operators & _DYNAMIC_QUANTISATION))
    takes = with_declared_shape(takes, declared)
    facts = [Fact("Input", f"{takes.sentence} It runs on the CPU."), *_doubts(source, session, takes)]
    model = OnnxModel(source, files, takes, uncovers=is_latest)
    return with_declared_pixels(model.as_network(facts, uncovered.classes or class_names(metadata)), takes, declared)


def _read(path: Path) -> Any:
    """The file's `onnx.ModelProto`, without any weights that lie beside it."""
    import onnx

    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:
        raise ModelError(f"{path} is damaged, or is no ONNX file ({describe(error)}). Export it again.") from None


def _open(path: Path, *, uncovers: bool) -> tuple[Any, Uncovered]:
    """An `onnxruntime.InferenceSession` of the file, and what was taken off its graph."""
    # Only this keeps it from starting an uploader and storing an id for the machine. It is read on import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnx
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for a process that had imported it already
    model = _read(path)
    uncovered = uncover_scores(model.graph) if uncovers else Uncovered()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_ERRORS
    options.intra_op_num_threads = torch.get_num_threads()
    # Its idle threads would otherwise spin, and take the cores from the mutators.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        content = str(path)
        if uncovered.is_changed:
            onnx.load_external_data_for_model(model, str(path.parent))
            content = model.SerializeToString()
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"]), uncovered
    except Exception as error:
        raise ModelError(
            f"onnxruntime {onnxruntime.__version__} cannot open {path} ({describe(error)}). "
            "Export it again with standard operators, or give a function that runs it (file.py:callable)."
        ) from None


def _messages_in(message: Any, kind: type) -> Iterator[Any]:
    """Every part of this kind in a protobuf message, however deep in its subgraphs."""
    if isinstance(message, kind):
        yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            is_one_message = hasattr(value, "ListFields")
            for part in [value] if is_one_message else value:
                yield from _messages_in(part, kind)


def _weight_files(path: Path, graph: Any) -> list[str]:
    """The names of the files that hold the graph's external weights. Raises unless all are in its folder."""
    import onnx

    entries = [entry for tensor in _messages_in(graph, onnx.TensorProto) for entry in tensor.external_data]
    names = sorted({entry.value for entry in entries if entry.key == "location"})
    for name in names:
        if PurePath(name).anchor or ".." in PurePath(name).parts:
            raise ModelError(f"{path} keeps weights outside its folder, in {name}. Export it with them beside it.")
        if not (path.parent / name).is_file():
            raise ModelError(f"{path} keeps its weights in {name}, which is missing. Put that file beside it.")
        refuse_pointer(path.parent / name, ModelError)
    return names


def _outputs_of_scores(session: Any) -> list[str]:
    """The names of the outputs that could hold class scores: tensors, and sequences of them."""
    types = {*_DTYPES, *(f"seq({name})" for name in _DTYPES)}
    return [output.name for output in session.get_outputs() if output.type in types]


def _input_of(source: str, session: Any) -> GraphInput:
    inputs = session.get_inputs()
    if len(inputs) != 1:
        raise ModelError(
            f"{source} has {len(inputs)} inputs ({join_truncated([one.name for one in inputs])}). Export it with the "
            "images as its only input, or give a function that runs it (file.py:callable)."
        )
    shape = [size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape]
    if inputs[0].type not in _DTYPES:
        raise ModelError(f"{source} takes a {inputs[0].type}. Export it with an input of floats or bytes.")
    if not _outputs_of_scores(session):
        raise ModelError(f"{source} gives no class scores, only labels. Export it without its last step, the argmax.")
    return GraphInput.of(source, shape, _DTYPES[inputs[0].type])


def _doubts(source: str, session: Any, takes: GraphInput) -> list[Fact]:
    doubts = []
    if takes.dtype == torch.int8:
        text = f"{source} takes signed bytes, so it is given each pixel minus 128. Check that it was made for that."
        doubts.append(Fact("Input", text, doubtful=True))
    if any(_DTYPES.get(output.type) in _QUANTISED_SCORES for output in session.get_outputs()):
        text = f"{source} gives 8-bit scores with no scale. Its answers are right, but its confidences are too high."
        doubts.append(Fact("Output", text, doubtful=True))
    return doubts
