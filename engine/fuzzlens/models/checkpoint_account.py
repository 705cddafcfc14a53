"""Saying which of a checkpoint's tensors were loaded, and which were left out."""

import re
from collections.abc import Collection

from fuzzlens.models.checkpoint_file import CheckpointFile
from fuzzlens.models.weight_sets import TOP, WeightSet, are_equal, names_moving_average
from fuzzlens.records import Fact
from fuzzlens.text import join_truncated, plural

TOPIC = "Weights"

# Tensors that serve the training, and have no part in a model's answers.
_OF_TRAINING = re.compile(r"loss|criterion|metric|optim|n_averaged$|initted$|step$|epoch$|acc(uracy)?\d?$")


def describe_choice(checkpoint: CheckpointFile, chosen: WeightSet, count: int) -> Fact:
    source = checkpoint.name if chosen.name == TOP else f"the entry {chosen.name} of {checkpoint.name}"
    # Lightning's WeightAveraging puts the average where the weights usually are.
    is_lightning_average = chosen.entry == ("state_dict",) and "averaging_state" in checkpoint.content
    remark = ", the average over training" if chosen.is_moving_average or is_lightning_average else ""
    return Fact(TOPIC, f"{plural(count, 'tensor')} loaded from {source}{remark}.")


def describe_other_sets(
    checkpoint: CheckpointFile, chosen: WeightSet, fitting: list[WeightSet], *, is_given: bool
) -> list[Fact]:
    """A fact about the other weights that would fit, which is doubtful unless the user chose among them."""
    others = [found.name for found in fitting if not are_equal(checkpoint, chosen, found)]
    if not others:
        return []
    text = (
        f"{checkpoint.name} holds several sets of weights: {chosen.name} is tested, and not {join_truncated(others)}."
    )
    if is_given:
        return [Fact(TOPIC, text)]
    return [Fact(TOPIC, f"{text} To test another, name it, as in --weights-entry {others[0]}.", doubtful=True)]


def describe_left_out(
    checkpoint: CheckpointFile, chosen: WeightSet, fitting: list[WeightSet], used_keys: Collection[str]
) -> list[Fact]:
    """Facts about the tensors that are in no fitting set. `used_keys` are those of the chosen entry that were used."""
    in_a_set = {(found.entry, key) for found in fitting if found is not chosen for key in found.keys.values()}
    in_a_set |= {(chosen.entry, key) for key in used_keys}
    suspect: list[str] = []
    harmless: list[str] = []
    for entry, state in checkpoint.entries.items():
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
        facts.append(Fact(TOPIC, f"Left out of {checkpoint.name}, as no part of the model: {names}."))
    if suspect:
        text = (
            f"{checkpoint.name} also holds {join_truncated(suspect, 8)}, which the model has no place for. If that "
            "changes its answers, give the whole model as file.py:callable, or save only the weights that you mean."
        )
        facts.append(Fact(TOPIC, text, doubtful=True))
    return facts


def _may_hold_weights(entry: tuple[str, ...], keys: list[str]) -> bool:
    """Whether these tensors of an unused entry look like layers, or like an average that does not fit the model."""
    name = ".".join(entry)
    if names_moving_average(name):
        return any(not _OF_TRAINING.search(key) for key in keys)
    return not _OF_TRAINING.search(name) and any(key.endswith("weight") for key in keys)
