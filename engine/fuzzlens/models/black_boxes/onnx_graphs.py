"""ONNX files, which onnxruntime runs on the CPU. It is imported only to open one."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path, PurePath
from typing import Any

import torch
from torch import Tensor

from fuzzlens.data.class_names import parse_class_names
from fuzzlens.errors import DataError, ModelError, describe
from fuzzlens.models.black_boxes.graphs import GraphInput, GraphModel, ModelFiles
from fuzzlens.models.network import Network
from fuzzlens.records import Fact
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
_KEYS_OF_CLASS_NAMES = ("names", "classes", "class_names", "labels")
_ONLY_FATAL_ERRORS = 4  # every other error is raised, and so need not be logged too


class OnnxModel(GraphModel):
    kind = "an ONNX graph"

    def open(self, device: torch.device) -> Callable[[Tensor], Any]:
        session = _session(self.files.path)
        (graph_input,) = session.get_inputs()
        names = [output.name for output in session.get_outputs() if output.type in _DTYPES]

        def run(inputs: Tensor) -> Any:
            arrays = session.run(names, {graph_input.name: inputs.detach().cpu().numpy()})
            scores = [torch.from_numpy(array).float().to(device) for array in arrays]
            return scores[0] if len(scores) == 1 else dict(zip(names, scores, strict=True))

        return run


def from_onnx(source: str) -> Network:
    """The network in an ONNX file, whose weights may lie in other files beside it."""
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise ModelError(f'{source} needs onnxruntime. Install it with: pip install ".[onnx]"')
    import onnx

    path = Path(source)
    try:
        graph = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:
        raise ModelError(f"{source} is damaged, or is no ONNX file ({describe(error)}). Export it again.") from None
    files = ModelFiles(path, _weight_files(path, graph))
    session = _session(path)
    operators = {node.op_type for node in _messages_in(graph, onnx.NodeProto)}
    takes = replace(_input_of(source, session), reads_alone=bool(operators & _DYNAMIC_QUANTISATION))
    facts = [Fact("Input", f"{takes.sentence} It runs on the CPU."), *_doubts(source, session, takes)]
    return OnnxModel(source, files, takes).as_network(facts, _class_names(session))


def _session(path: Path) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_ERRORS
    options.intra_op_num_threads = torch.get_num_threads()
    # Its idle threads would otherwise spin, and take the cores from the mutators.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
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
    return names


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
    if not any(output.type in _DTYPES for output in session.get_outputs()):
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


def _class_names(session: Any) -> tuple[str, ...]:
    """The names in the file's metadata, where exporters such as Ultralytics' put them."""
    metadata = session.get_modelmeta().custom_metadata_map
    for key in _KEYS_OF_CLASS_NAMES:
        with suppress(KeyError, DataError):
            names = parse_class_names(metadata[key], key)
            if len(names) > 1:  # one is a count, or the name of a file
                return names
    return ()
