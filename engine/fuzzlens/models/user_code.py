"""Building a model with a user's own Python file, as `file.py:callable` asks."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from fuzzlens.errors import ModelError, describe
from fuzzlens.importing import import_file
from fuzzlens.lfs import refuse_pointer
from fuzzlens.messages import Fix, Message
from fuzzlens.models.black_boxes.functions import from_function_in_file
from fuzzlens.models.network import Network, plain_module
from fuzzlens.models.objects import is_function, is_graph, network_of
from fuzzlens.records import Fact
from fuzzlens.text import join_truncated, plural


def network_from_file(file: str, name: str, *, has_checkpoint: bool) -> Network:
    """The network that `name` in `file` gives.

    That is a ready module, a function that scores images, or a function or class that builds either with no arguments.
    """
    source = f"{file}:{name}"
    code = _import(file, source)
    if name not in vars(code):
        builders = ", ".join(_defined_in(code)) or "it has none"
        raise ModelError(f"{file} defines no {name!r}. Name one of its builders: {builders}.")
    builder = vars(code)[name]
    is_ready = not _is_builder(builder)
    model = builder if is_ready else _call(builder, source)
    if is_graph(model):
        return network_of(source, model)
    if is_function(model):
        return from_function_in_file(source, model, Path(file).read_bytes())
    module = plain_module(source, model)
    if has_checkpoint:
        return Network(source, module)

    short_source = f"{Path(file).name}:{name}"
    facts = [Fact("Weights", f"No checkpoint is given, so the weights are those that {short_source} builds.")]
    # A second build starts from another random state, so whatever differs was never loaded from anywhere.
    random_names = [] if is_ready else _differing_weights(module, plain_module(source, _call(builder, source)))
    if random_names:
        text = Message(
            f"{short_source} leaves {plural(len(random_names), 'tensor')} random ({join_truncated(random_names, 3)}), "
            "so an untrained model is tested.",
            Fix("give its checkpoint", "weights"),
        )
        facts.append(Fact("Weights", text, doubtful=True))
    return Network(source, module, facts=tuple(facts))


def _import(file: str, source: str) -> ModuleType:
    if not os.path.isfile(file):  # noqa: PTH113 (pathlib's raises for an over-long name)
        raise ModelError(f"The model file {file} does not exist. Check the path.")
    refuse_pointer(file, ModelError)
    try:
        return import_file(Path(file).absolute())
    except (Exception, SystemExit) as error:
        remedy = "The file must run when it is imported; put a script's work under if __name__ == '__main__'."
        raise _explained(source, error, remedy) from error


def _is_builder(value: Any) -> bool:
    """Whether it is a class, or a function that does not need exactly one argument, which would be the images."""
    if isinstance(value, nn.Module) or is_graph(value) or not callable(value):
        return False
    if inspect.isclass(value):
        return True
    return _accepts(value) or not _accepts(value, "images")


def _accepts(function: Callable[..., Any], *arguments: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except (TypeError, ValueError):
        return False
    return True


def _call(builder: Callable[[], Any], source: str) -> Any:
    try:
        return builder()
    except (Exception, SystemExit) as error:
        raise _explained(source, error, "It must build the model with no arguments.") from error


def _explained(source: str, error: BaseException, remedy: str) -> ModelError:
    if isinstance(error, ModuleNotFoundError):
        remedy = "Install that package, or add the folder that holds it to PYTHONPATH."
    elif isinstance(error, ImportError) and "relative import" in str(error):
        remedy = "Put an __init__.py in each folder of its package."
    return ModelError(f"{source} raised {describe(error)}. {remedy}")


def _defined_in(code: ModuleType) -> list[str]:
    """The names of a file's own functions and classes, without those that it imports."""
    return [name for name, value in vars(code).items() if getattr(value, "__module__", None) == code.__name__]


def _differing_weights(one: nn.Module, other: nn.Module) -> list[str]:
    other_weights = dict(other.named_parameters())
    names = []
    for name, weight in one.named_parameters():
        if nn.parameter.is_lazy(weight) or name not in other_weights or not torch.equal(weight, other_weights[name]):
            names.append(name)
    return names
