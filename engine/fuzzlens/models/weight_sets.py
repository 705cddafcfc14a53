"""Finding the sets of weights in a checkpoint that suit a module, and choosing one of them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import torch

from fuzzlens.errors import ModelError
from fuzzlens.messages import Fix
from fuzzlens.models.checkpoint_file import CheckpointFile, StateDict
from fuzzlens.text import join_truncated

TOP = "top"  # the name of tensors that have neither a key above them nor a prefix

# The names under which training scripts keep the weights, in order of preference.
_USUAL_NAMES = (
    "state_dict",
    "model_state_dict",
    "model_state",
    "model",
    "net",
    "network",
    "weights",
    "params",
    "module",
)
_WRAPPER_NAMES = ("module", "_orig_mod")  # what DataParallel, AveragedModel and torch.compile add to a tensor's name
_MOVING_AVERAGE = re.compile(r"(?<![a-z])ema(?![a-z])|EMA|Ema(?![a-z])")
_AVERAGE_COUNT = "n_averaged"  # which AveragedModel saves beside the weights


@dataclass(frozen=True)
class WeightSet:
    """The tensors of one entry of a checkpoint that share a prefix.

    Attributes:
        entry: the keys that lead to the entry.
        prefix: what a wrapper put before the module's own names, as in `model.`.
        keys: the entry's key for each of the module's names. Tensors that the module has no name for are here too.
        matches: how many of those names the module has.
    """

    entry: tuple[str, ...]
    prefix: str
    keys: dict[str, str]
    matches: int

    @property
    def parts(self) -> list[str]:
        return [*self.entry, *filter(None, self.prefix.split("."))]

    @property
    def name(self) -> str:
        """What the setting `weights_entry` calls it, as in `state_dict.model`."""
        return ".".join(self.parts) or TOP

    @property
    def is_moving_average(self) -> bool:
        return names_moving_average(self.name)

    def tensors(self, checkpoint: CheckpointFile) -> StateDict:
        """Its tensors, under the module's own names."""
        return {name: checkpoint.entries[self.entry][key] for name, key in self.keys.items()}


def names_moving_average(name: str) -> bool:
    return _MOVING_AVERAGE.search(name) is not None


def find_weight_sets(checkpoint: CheckpointFile, own_names: Collection[str]) -> list[WeightSet]:
    """For each entry, the prefixes without which the most of its tensors have one of the module's names."""
    return [found for entry, state in checkpoint.entries.items() for found in _sets_in(entry, state, own_names)]


def _sets_in(entry: tuple[str, ...], state: StateDict, own_names: Collection[str]) -> Iterator[WeightSet]:
    own = {_unwrapped(name): name for name in own_names}
    saved = {_unwrapped(key): key for key in state}
    if len(own) < len(own_names) or len(saved) < len(state):  # a part called `module` tells some tensors apart
        own = {name: name for name in own_names}
        saved = {key: key for key in state}
    votes = _count_matches(saved, own)
    most = max(votes.values())
    prefixes = [prefix for prefix, count in votes.items() if count == most]
    for prefix in prefixes:
        inner_prefixes = tuple(other for other in prefixes if other != prefix and other.startswith(prefix))
        keys = {}
        for short_key, key in saved.items():
            name = short_key.removeprefix(prefix)
            is_left_over = name == _AVERAGE_COUNT or short_key.startswith(inner_prefixes)
            if short_key.startswith(prefix) and (name in own or not is_left_over):
                keys[own.get(name, name)] = key
        yield WeightSet(entry, prefix, keys, matches=most)


def _unwrapped(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPER_NAMES)


def _count_matches(saved: Collection[str], own: Collection[str]) -> Counter[str]:
    votes = Counter({"": 0})
    for key in saved:
        if key.endswith("num_batches_tracked"):
            continue  # a set is whole without these
        prefix = ""
        for part in key.split("."):
            if key.removeprefix(prefix) in own:
                votes[prefix] += 1
            prefix += f"{part}."
    return votes


def best_fitting(sets: list[WeightSet], own_names: Collection[str]) -> list[WeightSet]:
    """The sets that have the most of the module's names and, if some have no others, only those."""
    most = max(found.matches for found in sets)
    fullest = [found for found in sets if found.matches == most]
    return [found for found in fullest if all(name in own_names for name in found.keys)] or fullest


def sets_under(entry: str, sets: list[WeightSet]) -> list[WeightSet]:
    """The set that a user's `entry` names, or else the sets inside it."""
    for spelling in (entry, _unwrapped(entry)):
        named = [found for found in sets if found.name == spelling]
        inside = [found for found in sets if found.name.startswith(f"{spelling}.")]
        if named or inside:
            return named or inside
    return []


def choose(checkpoint: CheckpointFile, sets: list[WeightSet]) -> WeightSet:
    """The moving average, as timm takes it, or else the set with the most usual name. Raises if that is a guess."""
    averages = [found for found in sets if found.is_moving_average]
    # A wrapper for averaging holds both sets, and calls only one of them the average.
    averages = [found for found in averages if names_moving_average(found.parts[-1])] or averages
    preferred = averages or sets
    first = min(preferred, key=lambda found: _rank(found.parts))
    tied = [found for found in preferred if _rank(found.parts) == _rank(first.parts)]
    if first.matches and not all(are_equal(checkpoint, first, other) for other in tied):
        raise ModelError(
            f"Cannot tell where the weights are in {checkpoint.path}, which holds several sets: "
            f"{join_truncated([found.name for found in tied])}.",
            Fix("name one", "weights_entry", first.name),
        )
    return first


def choose_by_first_rules(sets: list[WeightSet]) -> WeightSet:
    """The first set in the entry with the most usual name, which is the one that a run of format 1 tested."""
    return min(sets, key=lambda found: _rank(list(found.entry)) or [len(_USUAL_NAMES)])


def _rank(parts: list[str]) -> list[int]:
    return [_USUAL_NAMES.index(part) if part in _USUAL_NAMES else len(_USUAL_NAMES) for part in parts]


def are_equal(checkpoint: CheckpointFile, one: WeightSet, other: WeightSet) -> bool:
    if one is other:
        return True
    tensors = one.tensors(checkpoint)
    other_tensors = other.tensors(checkpoint)
    if tensors.keys() != other_tensors.keys():
        return False
    return all(torch.equal(tensor, other_tensors[name]) for name, tensor in tensors.items())
