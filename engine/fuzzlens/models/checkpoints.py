"""Loading a checkpoint's weights into a module, and saying which of its tensors were loaded or left out."""

import re
from collections import OrderedDict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fuzzlens.errors import ModelError
from fuzzlens.messages import Fix, Message
from fuzzlens.models import weight_sets
from fuzzlens.models.checkpoint_file import CheckpointFile, StateDict
from fuzzlens.models.network import Network
from fuzzlens.models.training_record import SavedNormalisation
from fuzzlens.models.weight_sets import TOP, WeightSet
from fuzzlens.records import Fact
from fuzzlens.text import join_truncated, plural

_TOPIC = "Weights"

# Tensors that serve the training, and have no part in a model's answers.
_OF_TRAINING = re.compile(r"loss|criterion|metric|optim|n_averaged$|initted$|step$|epoch$|acc(uracy)?\d?$")


@dataclass(frozen=True)
class LoadedWeights:
    """The account of a checkpoint that was loaded, and any normalisation that lay beside its weights."""

    facts: list[Fact]
    normalisation: SavedNormalisation | None


def load_checkpoint(network: Network, checkpoint: CheckpointFile, entry: str | None = None) -> LoadedWeights:
    """Load the set of weights that `entry` names, or else the likeliest one."""
    own_state = network.module.state_dict()
    own_names = own_state.keys()
    sets = weight_sets.find_weight_sets(checkpoint, own_names)
    fitting = weight_sets.best_fitting(sets, own_names)
    named = weight_sets.sets_under(entry, sets) if entry else []
    if entry and not named and len(sets) > 1:
        raise ModelError(
            f"{checkpoint.path} has no entry {entry!r}. Its weights are under "
            f"{join_truncated([found.name for found in fitting])}.",
            Fix("name one", "weights_entry", fitting[0].name),
        )
    choices = weight_sets.best_fitting(named, own_names) if named else fitting
    if network.follows_first_rules:
        chosen = weight_sets.choose_by_first_rules(choices)
    else:
        chosen = weight_sets.choose(checkpoint, choices)

    normalisation = None if network.follows_first_rules else _saved_normalisation(checkpoint, chosen, own_names)
    statistics = normalisation.keys if normalisation else ()
    state = {
        name: tensor
        for name, tensor in chosen.tensors(checkpoint).items()
        if name in own_names or chosen.keys[name] not in statistics
    }
    other_values = _other_values(checkpoint, chosen, own_state)
    _load_state(network, state, other_values, checkpoint.path)

    is_given = len(named) == 1
    facts = [
        _describe_choice(checkpoint, chosen, len(state)),
        *_describe_other_sets(checkpoint, chosen, fitting, is_given=is_given),
        *_describe_left_out(checkpoint, chosen, fitting, [*chosen.keys.values(), *statistics], other_values),
    ]
    if entry and not named:  # as when a repair's weights take the place of the checkpoint that it began from
        text = Message(
            f"{checkpoint.name} has no entry {entry!r}, so its only weights are tested.",
            Fix("leave out the entry", "weights_entry"),
        )
        facts.append(Fact(_TOPIC, text, doubtful=True))
    return LoadedWeights(facts, normalisation)


def _saved_normalisation(
    checkpoint: CheckpointFile, chosen: WeightSet, own_names: Collection[str]
) -> SavedNormalisation | None:
    """The normalisation of a wrapper around the module, or else one that was noted at the top of the file."""
    in_module = {key for name, key in chosen.keys.items() if name in own_names}
    beside = {key: tensor for key, tensor in checkpoint.entries[chosen.entry].items() if key not in in_module}
    at_top = {key: value for key, value in checkpoint.content.items() if chosen.entry or key not in in_module}
    return SavedNormalisation.among(beside) or SavedNormalisation.among(at_top)


def _other_values(checkpoint: CheckpointFile, chosen: WeightSet, own_state: Mapping[str, Any]) -> dict[str, Any]:
    """The part of the module's state that is no tensor, such as the packed weights of a quantised layer."""
    values = checkpoint.values_under(chosen.entry)
    prefixes = {key.removesuffix(name) for name, key in chosen.keys.items()}
    names = [name for name, own in own_state.items() if not torch.is_tensor(own)]
    return {name: values[prefix + name] for name in names for prefix in prefixes if prefix + name in values}


def _load_state(network: Network, state: StateDict, other_values: Mapping[str, Any], path: str) -> None:
    module = network.module
    state = _with_plain_head(state, module)
    _resize_stem_and_head(module, state)
    whole: Any = OrderedDict({**state, **other_values})
    whole._metadata = getattr(module.state_dict(), "_metadata", None)  # the version by which each module reads its part
    try:
        try:
            module.load_state_dict(whole, strict=False)
        finally:  # not before, since a module may resize a tensor as it loads it, as quantisation's observers do
            _require_fit(state, module.state_dict())
    except (ValueError, RuntimeError, KeyError) as error:
        fixes = [Fix("give the architecture it was saved from")]
        if network.name.startswith("timm:") and "another size" in str(error):
            fixes.append(Fix("the image size that it was built for", "size"))
        raise ModelError(f"{path} does not fit {network.name}: {error}.", *fixes) from None


def _weighted_layers(module: nn.Module) -> dict[str, nn.Linear | nn.Conv2d]:
    """The linear and convolution modules inside `module`, by name. The first is its stem, and the last its head."""
    return {name: part for name, part in module.named_modules() if name and isinstance(part, nn.Linear | nn.Conv2d)}


def _with_plain_head(state: StateDict, module: nn.Module) -> StateDict:
    """The tensors with `fc.1.weight` called `fc.weight` again: fine-tuning often puts dropout before the head."""
    names = list(_weighted_layers(module))
    if not names:
        return state
    head = names[-1]
    saved_heads = {key.rpartition(".")[0] for key in state if key.startswith(f"{head}.")}
    if len(saved_heads) != 1:
        return state
    saved_head = saved_heads.pop()
    renamed = {}
    for key, tensor in state.items():
        if key.startswith(f"{saved_head}."):
            key = head + key.removeprefix(saved_head)
        renamed[key] = tensor
    return renamed


def _resize_stem_and_head(module: nn.Module, state: StateDict) -> None:
    """Give the first convolution the checkpoint's number of colours, and each head its number of classes."""
    layers = _weighted_layers(module)
    in_order = list(layers.values())
    for name, layer in layers.items():
        saved = state.get(f"{name}.weight")
        own = layer.weight
        if saved is None or nn.parameter.is_lazy(own) or saved.shape == own.shape or saved.ndim != own.ndim:
            continue
        # An auxiliary head is as wide as the last one.
        is_head = len(own) == len(in_order[-1].weight)
        if is_head and saved.shape[1:] == own.shape[1:]:
            _resize(layer, saved.shape)
        if layer is in_order[0] and _differs_only_in_colours(saved, own):
            _resize(layer, saved.shape)


def _differs_only_in_colours(saved: Tensor, own: Tensor) -> bool:
    """A convolution's weights are `[outputs, inputs, height, width]`."""
    return saved.ndim == 4 and saved.shape[1] in (1, 3) and saved[:, 0].shape == own[:, 0].shape


def _resize(layer: nn.Linear | nn.Conv2d, weight_shape: torch.Size) -> None:
    outputs, inputs = weight_shape[:2]
    layer.weight = nn.Parameter(layer.weight.new_zeros(weight_shape))
    if layer.bias is not None:
        layer.bias = nn.Parameter(layer.weight.new_zeros(outputs))
    if isinstance(layer, nn.Linear):
        layer.out_features = outputs
        layer.in_features = inputs
    else:
        layer.out_channels = outputs
        layer.in_channels = inputs


def _require_fit(state: StateDict, own_state: Mapping[str, Any]) -> None:
    """Raise a `ValueError` that names the tensors that are missing, left over or of another size."""
    own_tensors = {key: value for key, value in own_state.items() if torch.is_tensor(value)}
    missing = [key for key in own_tensors if key not in state and not key.endswith("num_batches_tracked")]
    extra = [key for key in state if key not in own_state]
    resized = [
        f"{key} is {tuple(state[key].shape)} and not {tuple(own.shape)}"
        for key, own in own_tensors.items()
        if key in state and not nn.parameter.is_lazy(own) and state[key].shape != own.shape
    ]
    faults = []
    if missing:
        faults.append(f"it lacks {plural(len(missing), 'tensor')} ({join_truncated(missing, 3)})")
    if extra:
        faults.append(f"it has {plural(len(extra), 'tensor')} too many ({join_truncated(extra, 3)})")
    if resized:
        faults.append(f"it has {plural(len(resized), 'tensor')} of another size ({join_truncated(resized, 3)})")
    if faults:
        raise ValueError("; ".join(faults))


def _describe_choice(checkpoint: CheckpointFile, chosen: WeightSet, count: int) -> Fact:
    source = checkpoint.name if chosen.name == TOP else f"the entry {chosen.name} of {checkpoint.name}"
    # Lightning's WeightAveraging puts the average where the weights usually are.
    is_lightning_average = chosen.entry == ("state_dict",) and "averaging_state" in checkpoint.content
    remark = ", the average over training" if chosen.is_moving_average or is_lightning_average else ""
    return Fact(_TOPIC, f"{plural(count, 'tensor')} loaded from {source}{remark}.")


def _describe_other_sets(
    checkpoint: CheckpointFile, chosen: WeightSet, fitting: list[WeightSet], *, is_given: bool
) -> list[Fact]:
    """A fact about the other weights that would fit, which is doubtful unless the user chose among them."""
    others = [found.name for found in fitting if not weight_sets.are_equal(checkpoint, chosen, found)]
    if not others:
        return []
    text = (
        f"{checkpoint.name} holds several sets of weights: {chosen.name} is tested, and not {join_truncated(others)}."
    )
    if is_given:
        return [Fact(_TOPIC, text)]
    fix = Fix("to test another, name it", "weights_entry", others[0])
    return [Fact(_TOPIC, Message(text, fix), doubtful=True)]


def _describe_left_out(
    checkpoint: CheckpointFile,
    chosen: WeightSet,
    fitting: list[WeightSet],
    used_keys: Collection[str],
    other_names: Collection[str],
) -> list[Fact]:
    """Facts about the tensors that are in no fitting set. `used_keys` are those of the chosen entry that were used.

    `other_names` are those of the loaded values that are no tensors, and may have tensors inside.
    """
    in_a_set = {(found.entry, key) for found in fitting if found is not chosen for key in found.keys.values()}
    in_a_set |= {(chosen.entry, key) for key in used_keys}
    suspect: list[str] = []
    harmless: list[str] = []
    for entry, state in checkpoint.entries.items():
        if any(part.endswith(tuple(other_names)) for part in entry):
            continue
        keys = [key for key in state if (entry, key) not in in_a_set]
        if entry == chosen.entry:
            suspect += [key for key in keys if not _OF_TRAINING.search(key)]
            harmless += [key for key in keys if _OF_TRAINING.search(key)]
        elif _may_hold_weights(entry, keys):
            suspect.append(".".join(entry) or TOP)
        elif keys:
            harmless += entry[:1] or keys

    facts = []
    if harmless:
        names = join_truncated(list(dict.fromkeys(harmless)), 8)
        facts.append(Fact(_TOPIC, f"Left out of {checkpoint.name}, as no part of the model: {names}."))
    if suspect:
        text = (
            f"{checkpoint.name} also holds {join_truncated(suspect, 8)}, which the model has no place for. If that "
            "changes its answers, give the whole model as file.py:callable, or save only the weights that you mean."
        )
        facts.append(Fact(_TOPIC, text, doubtful=True))
    return facts


def _may_hold_weights(entry: tuple[str, ...], keys: list[str]) -> bool:
    """Whether these tensors of an unused entry look like layers, or like an average that does not fit the model."""
    name = ".".join(entry)
    if weight_sets.names_moving_average(name):
        return any(not _OF_TRAINING.search(key) for key in keys)
    return not _OF_TRAINING.search(name) and any(key.endswith("weight") for key in keys)
