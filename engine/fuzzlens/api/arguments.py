"""Reading the API's arguments, each of which may be a name, a path or an object."""

import inspect
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fuzzlens.data import ImageSet
from fuzzlens.data.torch_datasets import is_torch_data, read_torch_data
from fuzzlens.errors import SettingsError
from fuzzlens.settings.campaign import IN_MEMORY
from fuzzlens.settings.files import DATA_KEYS

if TYPE_CHECKING:
    from fuzzlens.campaign.model_under_test import InMemoryInputs
    from fuzzlens.models import Network


def with_plain_paths(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values with each path as text, which is how settings hold it."""
    return {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in values.items()}


def split_inputs(
    model: Any,
    images: Any,
    labels: Any,
    *,
    profile_data: Any = None,
    referee: Any = None,
    peers: Any = (),
    referee_data: Any = None,
) -> tuple[dict[str, Any], "InMemoryInputs"]:
    """The settings that name each argument that was given, and the objects behind those that were not names.

    An object is named `python:` and then what it is, as in `python:ResNet`.
    """
    from fuzzlens.campaign.model_under_test import InMemoryInputs

    given = with_plain_paths(
        {"model": model, "data": images, "profile_data": profile_data, "referee": referee, "referee_data": referee_data}
    )
    if isinstance(given["data"], str) and labels is not None:
        raise SettingsError(
            f"{given['data']} brings its own labels. Leave out `labels`, or give the images as an array."
        )
    names: dict[str, Any] = {}
    objects: dict[str, Any] = {}
    for key, value in given.items():
        if isinstance(value, str):
            names[key] = value
        elif value is not None:
            objects[key] = _to_input(key, value, labels)
            names[key] = objects[key].name
    peer_names, peer_networks = _split_peers(peers)
    if peer_names:
        names["peers"] = peer_names
        objects["peers"] = tuple(peer_networks)
    return names, InMemoryInputs(**objects)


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
    if key == "profile_data":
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
