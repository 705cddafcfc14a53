"""The models and images that a Python caller gives as objects, in place of names."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from fuzzlens.data import ImageSet
from fuzzlens.data.torch_datasets import is_torch_data, read_torch_data
from fuzzlens.errors import SettingsError
from fuzzlens.settings.run import DATA_KEYS, IN_MEMORY

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor
    from torch.utils.data import DataLoader, Dataset

    from fuzzlens.models import Network

ModelLike: TypeAlias = str | os.PathLike[str] | Callable[..., Any]
"""A name or a path as on the command line, or a `torch.nn.Module` or any other callable that takes `[N, C, H, W]`
floats in [0, 1]. A module is copied, and never changed."""

ImagesLike: TypeAlias = "str | os.PathLike[str] | ArrayLike | Tensor | Dataset[Any] | DataLoader[Any]"
"""A name or a path, an array or a tensor of bytes or of floats in [0, 1], a `Dataset` or a `DataLoader`."""

LabelsLike: TypeAlias = "ArrayLike | Tensor | None"
"""A class for each image of an array."""


@dataclass(frozen=True)
class InMemoryInputs:
    """Objects from the Python API. Each stands in for the setting of its kind, whose value starts with `python:`."""

    model: "Network | None" = None
    data: ImageSet | None = None
    profile_data: ImageSet | None = None
    referee: "Network | None" = None
    peers: "tuple[Network | None, ...]" = ()  # None where the peer is a name
    referee_data: ImageSet | None = None
    new_model: "Network | None" = None
    training_data: ImageSet | None = None
    train_data: ImageSet | None = None


def split_inputs(labels: LabelsLike = None, **arguments: Any) -> tuple[dict[str, Any], InMemoryInputs]:
    """A call's arguments as settings, and the objects behind those that were not names. None means not given.

    An object is named `python:` and then what it is, as in `python:ResNet`.
    """
    values = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in arguments.items()}
    values = {key: value for key, value in values.items() if value is not None}
    if isinstance(values.get("data"), str) and labels is not None:
        raise SettingsError(
            f"{values['data']} brings its own labels. Leave out `labels`, or give the images as an array."
        )
    objects: dict[str, Any] = {}
    for key in ("model", "new_model", "referee", *DATA_KEYS):
        if not isinstance(values.get(key, ""), str):
            objects[key] = _to_input(key, values[key], labels)
            values[key] = objects[key].name
    peer_names, peer_networks = _split_peers(values.pop("peers", ()))
    if peer_names:
        values["peers"] = peer_names
        objects["peers"] = tuple(peer_networks)
    return values, InMemoryInputs(**objects)


def _to_input(key: str, value: Any, labels: Any) -> "Network | ImageSet":
    if key in DATA_KEYS and is_torch_data(value):
        if key == "data" and labels is not None:
            raise SettingsError("A Dataset or a DataLoader brings its own labels. Leave out `labels`.")
        return read_torch_data(f"{IN_MEMORY}{key}", value)
    if key == "data":
        return ImageSet.from_arrays(f"{IN_MEMORY}{key}", value, labels)
    if key == "referee_data":
        if not isinstance(value, tuple) or len(value) != 2:
            raise SettingsError(
                "Give referee_data as a name, a path, a Dataset, or a tuple of images and their labels."
            )
        return ImageSet.from_arrays(f"{IN_MEMORY}{key}", *value)
    if key == "train_data" and isinstance(value, tuple):
        return ImageSet.from_arrays(f"{IN_MEMORY}{key}", *value)
    if key in ("profile_data", "train_data"):
        return ImageSet.from_arrays(f"{IN_MEMORY}{key}", value, None)
    return _copy_model(value)


def _split_peers(peers: Any) -> tuple[list[str], list["Network | None"]]:
    """Each peer's name, and its network if it was given as an object. One peer may be given without a list."""
    if not isinstance(peers, list | tuple):
        peers = [peers]
    names = []
    networks: list[Network | None] = []
    for peer in peers:
        if isinstance(peer, str):
            names.append(peer)
            networks.append(None)
        else:
            network = _copy_model(peer)
            names.append(network.name)
            networks.append(network)
    return names, networks


def _copy_model(model: Any) -> "Network":
    from fuzzlens.models.objects import network_of

    name = model.__name__ if inspect.isroutine(model) else type(model).__name__
    return network_of(f"{IN_MEMORY}{name}", model)
