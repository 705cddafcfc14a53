"""Building a network from its name or its file, and adapting it to a user's checkpoint and preprocessing."""

import hashlib
import importlib.util
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from fuzzlens import library
from fuzzlens.data.tables import read_class_names
from fuzzlens.errors import ModelError, describe
from fuzzlens.formats import refuse_frozen_graph
from fuzzlens.models import architectures, hubs
from fuzzlens.models.checkpoints import load_weights
from fuzzlens.models.network import Network, plain_module
from fuzzlens.paths import ASSETS, require_owner
from fuzzlens.settings import bundled
from fuzzlens.settings.base import unknown
from fuzzlens.settings.model_and_data import read_normalisation, read_size

_HUBS = {"timm": hubs.from_timm, "torchvision": hubs.from_torchvision}
_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".tar")


def load_network(source: str, options: Mapping[str, Any] | None = None) -> Network:
    """`options` are settings: `weights`, `classes`, `size` and `normalise`. They override a library entry's own."""
    given = {key: value for key, value in (options or {}).items() if value}
    if entry := library.find("model", source):
        return load_entry(entry, given)
    # Whatever a builder leaves randomly initialised must come out the same on resume.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return adapt(_build(source, pretrained="weights" not in given), given)


def load_entry(entry: library.Entry, options: Mapping[str, Any]) -> Network:
    return replace(load_network(entry.settings["model"], {**entry.settings, **options}), name=entry.name)


def adapt(network: Network, options: Mapping[str, Any]) -> Network:
    if weights := options.get("weights"):
        require_owner("a weights file")
        before, channels = _outputs(network.module), network.channels
        names = load_weights(network, weights)
        count = max(2, _outputs(network.module))
        kept = network.classes if count == before else ()
        network = replace(network, classes=names if len(names) == count else kept)
        if network.shape and network.channels and network.channels != channels:
            network = replace(network, shape=(network.channels, *network.shape[1:]))
    if classes := options.get("classes"):
        network = replace(network, classes=read_class_names(classes))
    if size := options.get("size"):
        channels = network.shape[0] if network.shape else network.channels or 3
        network = replace(network, shape=(channels, *read_size(size)))
    if normalise := options.get("normalise"):
        network = replace(network, normalisation=read_normalisation(normalise))
    return network


def _outputs(module: nn.Module) -> int:
    heads = [part for part in module.modules() if isinstance(part, nn.Linear | nn.Conv2d)]
    return getattr(heads[-1], "out_features", None) or getattr(heads[-1], "out_channels", 0) if heads else 0


def _build(source: str, *, pretrained: bool) -> Network:
    if known := bundled.MODELS.get(source):
        module = getattr(architectures, source.replace("-", "_"))()
        module.load_state_dict(load_file(ASSETS / "models" / f"{source}.safetensors"))
        return Network(source, module, known.shape, classes=bundled.CLASSES.get(known.family, ()))
    require_owner("model code or downloads")
    if hub := _HUBS.get(source.partition(":")[0]):
        return hub(source, pretrained=pretrained)
    refuse_frozen_graph(source)
    if source.lower().endswith(_CHECKPOINTS):
        raise ModelError(
            f"{source} holds weights, and not the model's code. Name the architecture as the model (timm:NAME, "
            "torchvision:NAME or file.py:callable), and give this file as its weights (--weights)."
        )
    return Network(source, _call_builder(source))


def _call_builder(source: str) -> nn.Module:
    file, _, name = source.rpartition(":")
    if source.endswith(".py"):
        raise ModelError(f"{source} needs the name of what builds the model, as in {source}:build_model.")
    if not file.endswith(".py"):
        raise ModelError(
            f"{unknown('model', source, bundled.MODELS)} Or give timm:NAME, torchvision:NAME or file.py:callable."
        )
    if not os.path.isfile(file):  # noqa: PTH113 (pathlib's raises for an over-long name)
        raise ModelError(f"The model file {file} does not exist. Check the path.")
    try:
        names = vars(_import_file(Path(file).absolute()))
        builder = names.get(name)
        module = builder() if callable(builder) and not isinstance(builder, nn.Module) else builder
    except (Exception, SystemExit) as error:
        raise ModelError(f"{source} raised {describe(error)}. It must build the model with no arguments.") from error
    if name not in names:
        own = [key for key, item in names.items() if getattr(item, "__module__", None) == names["__name__"]]
        raise ModelError(f"{file} defines no {name!r}. Name one of its builders: {', '.join(own) or 'it has none'}.")
    return plain_module(source, module)


def _import_file(path: Path) -> Any:
    name = "_fuzzlens_model_" + hashlib.sha256(bytes(path)).hexdigest()[:12]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that its neighbours import but shadow nothing
    # Compiled afresh: cached bytecode can miss an edit made within the same second.
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module
