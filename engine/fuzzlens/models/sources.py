"""Building a network from its name or its file."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import load_file

from fuzzlens import library
from fuzzlens.errors import ModelError
from fuzzlens.formats import WHAT_WORKS, graph_format, is_checkpoint
from fuzzlens.messages import Fix
from fuzzlens.models import architectures, hubs
from fuzzlens.models.adapting import adapt, read_checkpoint
from fuzzlens.models.black_boxes.onnx_graphs import from_onnx
from fuzzlens.models.black_boxes.torch_graphs import from_exported_program, from_torchscript
from fuzzlens.models.checkpoint_file import CheckpointFile
from fuzzlens.models.hugging_face import from_hugging_face
from fuzzlens.models.network import Network, published
from fuzzlens.models.processors import with_files_beside
from fuzzlens.models.user_code import network_from_file
from fuzzlens.paths import ASSETS, require_owner
from fuzzlens.records import Fact
from fuzzlens.settings import bundled
from fuzzlens.settings.base import unknown
from fuzzlens.settings.model_options import FIRST_RULES, HUGGING_FACE, LATEST_RULES, read_size, split_weights

_HUBS = {"timm": hubs.from_timm, "torchvision": hubs.from_torchvision}
_TORCH_GRAPHS = {"TorchScript": from_torchscript, "an exported program": from_exported_program}
_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".tar")

Options = Mapping[str, Any]


def load_network(source: str, options: Options | None = None, inherited: Options | None = None) -> Network:
    """The network that `source` names, as on the command line.

    Args:
        options: the settings that describe a model, such as `weights` and `size`. They override a library entry's own.
        inherited: those of the model under test, for whatever neither `options` nor the checkpoint says.
    """
    given = {key: value for key, value in (options or {}).items() if value}
    inherited = inherited or {}
    source, weights = split_weights(source)
    if weights:
        given.setdefault("weights", weights)
    if entry := library.find("model", source):
        return load_entry(entry, given, inherited)
    if "weights_entry" in given and "weights" not in given:
        raise ModelError(
            f"The entry {given['weights_entry']!r} is given with no checkpoint.", Fix("give one", "weights")
        )
    checkpoint = read_checkpoint(given)
    # Whatever a builder leaves randomly initialised must come out the same on resume.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = _build(source, checkpoint, given, inherited)
        return adapt(network, checkpoint, given, inherited)


def load_entry(entry: library.Entry, options: Options, inherited: Options | None = None) -> Network:
    """The network of a library entry, under the entry's name."""
    own = entry.settings
    if options.get("weights"):
        own.pop("weights_entry", None)  # it belongs to the checkpoint that is being replaced
    network = load_network(own["model"], {**own, **options}, inherited)
    return replace(network, name=entry.name)


def _build_hints(checkpoint: CheckpointFile | None, given: Options, inherited: Options) -> hubs.BuildHints:
    rules = given.get("loading_rules", LATEST_RULES)
    hints = hubs.BuildHints(None if rules == FIRST_RULES else checkpoint, follows_old_rules=rules < LATEST_RULES)
    if rules == FIRST_RULES:
        return hints
    size = given.get("size") or hints.record.options.get("size") or inherited.get("size")
    return replace(hints, size=read_size(size)) if size else hints


def _build(source: str, checkpoint: CheckpointFile | None, given: Options, inherited: Options) -> Network:
    """The network from whichever kind of source this is: bundled, a hub's, an exported file, or the user's code."""
    if source in bundled.MODELS:
        network = _build_bundled(source)
        return replace(network, origins=published("size")) if checkpoint else network
    require_owner("model code or downloads")
    prefix, _, _ = source.partition(":")
    if prefix in _HUBS:
        return _HUBS[prefix](source, pretrained=checkpoint is None, hints=_build_hints(checkpoint, given, inherited))
    options = {key: value for key, value in {**inherited, **given}.items() if value}
    # The checks are os.path's, because pathlib's raise for an over-long name.
    if source.startswith(HUGGING_FACE) or os.path.isdir(source):  # noqa: PTH112
        return from_hugging_face(source, options)
    kind = graph_format(source)
    exists = os.path.isfile(source)  # noqa: PTH113
    if kind and not exists:
        raise ModelError(f"The model file {source} does not exist. Check the path.")
    if kind:
        rules = options.get("loading_rules", LATEST_RULES)
        network = from_onnx(source, rules) if kind == "ONNX" else _TORCH_GRAPHS[kind](source)
        return with_files_beside(replace(network, rules=rules), options)
    if source.lower().endswith(_CHECKPOINTS) or (exists and is_checkpoint(source)):
        problem = "holds weights, and not the model's code" if exists else "does not exist, and may be a checkpoint"
        raise ModelError(
            f"{source} {problem}. Name the architecture as the model (timm:NAME, torchvision:NAME or "
            "file.py:callable).",
            Fix("then give this file as its weights", "weights"),
        )
    if source.endswith(".py"):
        raise ModelError(f"{source} needs the name of what builds the model, as in {source}:build_model.")
    file, _, name = source.rpartition(":")
    if file.endswith(".py"):
        return network_from_file(file, name, has_checkpoint=checkpoint is not None)
    raise ModelError(f"{unknown('model', source, bundled.MODELS)} Or name your own. {WHAT_WORKS}")


def _build_bundled(name: str) -> Network:
    known = bundled.MODELS[name]
    builder = getattr(architectures, name.replace("-", "_"))
    module = builder()
    module.load_state_dict(load_file(ASSETS / "models" / f"{name}.safetensors"))
    return Network(
        name,
        module,
        shape=known.shape,
        classes=bundled.CLASSES.get(known.family, ()),
        origins=published("size", "normalise", "channels"),
        facts=(Fact("Weights", f"The weights of {name} are those that ship with FuzzLens."),),
    )
