"""A model's weights in a repair: which layers may change, what the last one is given, and the file that is left."""

import difflib
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from safetensors.torch import save
from torch import Tensor, nn

from fuzzlens.errors import ModelError
from fuzzlens.loading import trained_on
from fuzzlens.models import Classifier, Network
from fuzzlens.models.checkpoint_file import METADATA_KEY
from fuzzlens.paths import write_whole
from fuzzlens.records import Fact
from fuzzlens.text import join_truncated

_LARGE_MODEL = 10**6  # weights
_WEIGHTS_FOR_EACH_IMAGE = 1000  # with more than this, there is little data
_NORMALISATIONS = (nn.modules.batchnorm._NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)


def layers_in_order(model: Classifier, images: Tensor) -> dict[str, nn.Module]:
    """The modules that have weights of their own, by name, in the order in which the uint8 `images` reach them.

    One that is never called, as an attention layer's projection or an unused head, goes just before the called one that
    is defined before it. So the last layer is one that is called.
    """
    weighted = {name: module for name, module in model.network.module.named_modules() if _own_weights(module)}
    calls: list[nn.Module] = []
    with ExitStack() as hooks:
        for module in weighted.values():
            hooks.enter_context(module.register_forward_pre_hook(lambda called, _: calls.append(called)))
        model.answer(images)
    positions = {}
    position = 0
    for name, module in weighted.items():
        if module in calls:
            position = calls.index(module)
        positions[name] = (position, module in calls)
    return {name: weighted[name] for name in sorted(weighted, key=positions.__getitem__)}


def _own_weights(module: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in module.parameters(recurse=False) if weight.is_floating_point()]


@dataclass(frozen=True)
class TrainedLayers:
    """The `names` of the layers that a repair changes, and the line of its account that says so.

    `last` is the model's last layer, whether or not it is among them.
    """

    names: list[str]
    last: str
    fact: Fact

    @classmethod
    def choose(
        cls, model: Classifier, sample: Tensor, choices: Sequence[str], to_memorise: int | None = None
    ) -> "TrainedLayers":
        """The layers that a repair's `train_layers` stand for.

        `auto` is all of them, unless a large model could learn a training set of `to_memorise` images by heart.
        """
        layers = layers_in_order(model, sample)
        if not layers:
            raise ModelError(f"{model.network.name} has no weights that PyTorch can train, so it cannot be repaired.")
        total = _count_weights(layers, list(layers))
        is_limited = to_memorise is not None and total > max(_LARGE_MODEL, _WEIGHTS_FOR_EACH_IMAGE * to_memorise)
        has_norms = any(isinstance(layer, _NORMALISATIONS) for layer in layers.values())
        automatic = ("norms" if has_norms else "last") if is_limited else "all"
        chosen = {name for choice in choices for name in _meant_by(automatic if choice == "auto" else choice, layers)}
        names = [name for name in layers if name in chosen]

        if len(names) == len(layers):
            text = "Every layer may change."
        else:
            weights = _count_weights(layers, names)
            text = f"{len(names)} of {len(layers)} layers may change, with {weights:,} weights: {_listed(names)}."
        if is_limited and "auto" in choices:
            text += f" The rest are frozen, because {total:,} weights could learn the training images by heart."
        return cls(names, list(layers)[-1], Fact("Trained layers", text))

    def unfreeze(self, module: nn.Module) -> dict[str, nn.Parameter]:
        """Let these layers of the module learn. Returns their weights by name."""
        for name in self.names:
            for weight in _own_weights(module.get_submodule(name)):
                weight.requires_grad_()
        return {name: weight for name, weight in module.named_parameters() if weight.requires_grad}


def _count_weights(layers: dict[str, nn.Module], names: list[str]) -> int:
    return sum(weight.numel() for name in names for weight in _own_weights(layers[name]))


def _listed(names: list[str]) -> str:
    return join_truncated([name or "the model's own weights" for name in names], 30)


def _meant_by(choice: str, layers: dict[str, nn.Module]) -> list[str]:
    names = list(layers)
    middle = max(1, len(names) // 2)
    groups = {
        "all": names,
        "early": names[:middle],
        "late": names[middle:],
        "norms": [name for name in names if isinstance(layers[name], _NORMALISATIONS)],
        "last": names[-1:],
    }
    if choice in groups:
        found = groups[choice]
    else:
        found = [name for name in names if name == choice or name.startswith(f"{choice}.") or fnmatchcase(name, choice)]
    if not found:
        close = join_truncated(difflib.get_close_matches(choice, names) or names, 8)
        words = ", ".join(word for word, members in groups.items() if members)
        raise ModelError(f"No layer with weights matches {choice!r}. Give {words}, or a name such as {close}.")
    return found


@contextmanager
def inputs_of(module: nn.Module, layer: str) -> Iterator[list[Tensor]]:
    """A list that collects the first argument of each call to one of a module's layers."""
    collected: list[Tensor] = []

    def collect(_: nn.Module, arguments: tuple[object, ...]) -> None:
        collected.extend(argument for argument in arguments[:1] if isinstance(argument, Tensor))

    with module.get_submodule(layer).register_forward_pre_hook(collect):
        yield collected


def write_weights(network: Network, file: Path, record: str) -> None:
    """Save all the network's weights, so that they load as its checkpoint did, with the `record` of their images."""
    # safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: value.cpu().contiguous().clone() for name, value in network.module.state_dict().items()}
    saved = json.loads(network.metadata.get(METADATA_KEY, "{}")) | {trained_on.KEY: record}
    write_whole(file, save(tensors, {**network.metadata, METADATA_KEY: json.dumps(saved)}))
