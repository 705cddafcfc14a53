"""Building a network from its name or its file, and adapting it to a user's checkpoint and preprocessing."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from fuzzlens import library
from fuzzlens.data.class_names import read_class_names
from fuzzlens.errors import ModelError
from fuzzlens.formats import refuse_frozen_graph
from fuzzlens.models import architectures, hubs
from fuzzlens.models.checkpoints import load_weights
from fuzzlens.models.network import Network
from fuzzlens.models.user_code import build_from_file
from fuzzlens.paths import ASSETS, require_owner
from fuzzlens.settings import bundled
from fuzzlens.settings.base import unknown
from fuzzlens.settings.model_options import read_normalisation, read_size

_HUBS = {"timm": hubs.from_timm, "torchvision": hubs.from_torchvision}
_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".tar")


def load_network(source: str, options: Mapping[str, Any] | None = None) -> Network:
    """The network that `source` names, as on the command line.

    `options` are the settings `weights`, `classes`, `size` and `normalise`. They override a library entry's own.
    """
    given = {key: value for key, value in (options or {}).items() if value}
    if entry := library.find("model", source):
        return load_entry(entry, given)
    # Whatever a builder leaves randomly initialised must come out the same on resume.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = _build(source, pretrained="weights" not in given)
        return adapt(network, given)


def load_entry(entry: library.Entry, options: Mapping[str, Any]) -> Network:
    """The network of a library entry, under the entry's name."""
    network = load_network(entry.settings["model"], {**entry.settings, **options})
    return replace(network, name=entry.name)


def adapt(network: Network, options: Mapping[str, Any]) -> Network:
    """The network with the `weights`, `classes`, `size` and `normalise` that `options` give."""
    if weights := options.get("weights"):
        network = _with_weights(network, weights)
    if classes := options.get("classes"):
        network = replace(network, classes=read_class_names(classes))
    if size := options.get("size"):
        height, width = read_size(size)
        network = replace(network, shape=(_input_channels(network), height, width))
    if normalise := options.get("normalise"):
        network = replace(network, normalisation=read_normalisation(normalise))
    return network


def _with_weights(network: Network, path: str) -> Network:
    """Load a checkpoint, which may have other classes or colours than the architecture was published with."""
    require_owner("a weights file")
    old_outputs = _head_outputs(network.module)
    old_channels = network.channels
    saved_names = load_weights(network, path)

    class_count = max(2, _head_outputs(network.module))  # one output stands for two classes
    if len(saved_names) == class_count:
        network = replace(network, classes=saved_names)
    elif class_count != old_outputs:
        network = replace(network, classes=())

    if network.shape and network.channels and network.channels != old_channels:
        _, height, width = network.shape
        network = replace(network, shape=(network.channels, height, width))
    return network


def _input_channels(network: Network) -> int:
    if network.shape:
        return network.shape[0]
    return network.channels or 3


def _head_outputs(module: nn.Module) -> int:
    """The width of the last linear or convolution module, or 0 if there is none."""
    for part in reversed(list(module.modules())):
        if isinstance(part, nn.Linear):
            return part.out_features
        if isinstance(part, nn.Conv2d):
            return part.out_channels
    return 0


def _build(source: str, *, pretrained: bool) -> Network:
    """The network from whichever kind of source this is: bundled, a hub's, or the user's own code."""
    if source in bundled.MODELS:
        return _build_bundled(source)
    require_owner("model code or downloads")
    prefix, _, _ = source.partition(":")
    if prefix in _HUBS:
        return _HUBS[prefix](source, pretrained=pretrained)
    refuse_frozen_graph(source)
    if source.lower().endswith(_CHECKPOINTS):
        raise ModelError(
            f"{source} holds weights, and not the model's code. Name the architecture as the model (timm:NAME, "
            "torchvision:NAME or file.py:callable), and give this file as its weights (--weights)."
        )
    if source.endswith(".py"):
        raise ModelError(f"{source} needs the name of what builds the model, as in {source}:build_model.")
    file, _, name = source.rpartition(":")
    if file.endswith(".py"):
        return Network(source, build_from_file(file, name))
    raise ModelError(
        f"{unknown('model', source, bundled.MODELS)} Or give timm:NAME, torchvision:NAME or file.py:callable."
    )


def _build_bundled(name: str) -> Network:
    facts = bundled.MODELS[name]
    builder = getattr(architectures, name.replace("-", "_"))
    module = builder()
    module.load_state_dict(load_file(ASSETS / "models" / f"{name}.safetensors"))
    return Network(name, module, shape=facts.shape, classes=bundled.CLASSES.get(facts.family, ()))
