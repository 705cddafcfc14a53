"""A health check's line about clean accuracy, with the mistakes that explain a low one and how to put them right."""

import json
from dataclasses import dataclass, field

import numpy as np

from fuzzlens import library
from fuzzlens.data import labels
from fuzzlens.health.answers import CleanAnswers
from fuzzlens.health.diagnosis import Mistakes, find_mistakes
from fuzzlens.health.feeding import settings_of
from fuzzlens.health.label_order import Moves, reordered
from fuzzlens.health.results import LabelGroup
from fuzzlens.health.sample import Sample
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import Check
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.settings.model_options import split_weights
from fuzzlens.stats.accuracy import CleanAccuracy
from fuzzlens.text import join_truncated, listed

_NAME = "Clean accuracy"
_LOW = 0.5  # below this, there is a warning even if no mistake is found
_UNEXPLAINED = "None of the usual mistakes explains so low a figure. Check the weights, and what the labels mean."


@dataclass(frozen=True)
class AccuracyReport:
    """The line, and what `Health` and `Examination` have of the same names. `mapping` is the `likely_mapping`."""

    check: Check
    clean: CleanAccuracy | None = None
    groups: list[LabelGroup] = field(default_factory=list)
    fix: dict[str, str] = field(default_factory=dict)
    mapping: list[str] = field(default_factory=list)
    logits: np.ndarray | None = None


def examine_accuracy(sample: Sample, settings: OneModelSettings, on_progress: ProgressCallback) -> AccuracyReport:
    if not sample.matches:
        detail = "There are no labels, so the model's own answer for each image stands in. Look that it is right."
        return AccuracyReport(Check(_NAME, "warning", "No labels", detail))
    answers = CleanAnswers(sample, lambda share: on_progress("Reading the images", share))
    if sample.unmatched:
        return _unmatched(sample, answers)
    clean = answers.accuracy
    if clean is None:
        detail = f"The mapping leaves out every image of {sample.tested.data.name}. Map at least one label to a class."
        return AccuracyReport(Check(_NAME, "fault", "All left out", detail), groups=answers.groups)

    on_progress("Looking for mistakes in how the model is fed", 0)
    mistakes = find_mistakes(answers)
    fix: dict[str, str] = {}
    mapping = []
    if mistakes:
        names = _names_in_order(sample, settings, mistakes.moves)
        fix = settings_of(mistakes.adjustments) | ({"classes": _as_typed(names)} if names else {})
        moves = mistakes.moves
        mapping = [f"{label}={moves[target]}" for label, target in sample.matches.items() if target in moves]
        doubt = _diagnosis(mistakes, sample, reorders_names=bool(names))
    elif clean.is_guessing or clean.overall.value < _LOW:
        doubt = _UNEXPLAINED
    else:
        doubt = clean.missed_sentence(sample.class_names)
    detail = f"On {clean.basis}. {doubt or clean.by_class_sentence(sample.class_names)}".strip()
    check = Check(_NAME, "warning" if doubt else "good", f"{clean.overall.value:.1%}", detail)
    return AccuracyReport(check, clean, answers.groups, fix, mapping, answers.logits)


def _unmatched(sample: Sample, answers: CleanAnswers) -> AccuracyReport:
    """Labels that have no class are offered the one that they are mostly read as, unless two would then share one."""
    data = sample.tested.data
    message = labels.unmatched_message(data, sample.unmatched, sample.classes, sample.tested.model.network.name)
    check = Check(_NAME, "fault", "Labels unmatched", message)
    if labels.looks_counted_from_one(data, sample.classes):
        return AccuracyReport(check, answers.accuracy, answers.groups, fix={"first_label": "1"})
    groups = [group for group in answers.groups if group.target != labels.LEFT_OUT]
    only_unmatched = [group.mostly if group.target is None else group.target for group in groups]
    every_label = [group.mostly for group in groups]
    mapping = []
    if targets := next((each for each in (only_unmatched, every_label) if len(set(each)) == len(groups)), None):
        pairs = zip(groups, targets, strict=True)
        mapping = [f"{group.label}={target}" for group, target in pairs if target != group.target]
    return AccuracyReport(check, answers.accuracy, answers.groups, mapping=mapping)


def _diagnosis(mistakes: Mistakes, sample: Sample, *, reorders_names: bool) -> str:
    adjustments = sorted(mistakes.adjustments, key=lambda adjustment: adjustment.setting)
    sentences = [adjustment.diagnosis for adjustment in adjustments]
    changes = [adjustment.change for adjustment in adjustments]
    if mistakes.moves:
        names = sample.class_names
        read_as = [f"{names[label]} as {names[target]}" for label, target in sorted(mistakes.moves.items())]
        sentences.append(f"The label order is likely wrong: the model reads {join_truncated(read_as, 3)}.")
        changes.append("the class names reordered" if reorders_names else "those labels mapped anew")
    return f"{' '.join(sentences)} With {listed(changes)}, it gets about {mistakes.accuracy:.0%} right."


def _names_in_order(sample: Sample, settings: OneModelSettings, moves: Moves) -> list[str]:
    """The class names in the order that the moves show, if it was the user's names that misplaced the labels.

    To map the labels would then give the right accuracy, and leave every picture with the wrong caption.
    """
    entry = library.find("model", split_weights(settings.model)[0])
    are_typed = settings.classes or (entry and entry.values.get("classes"))
    if not (moves and are_typed):
        return []
    names = reordered(sample.tested.model.network.classes, moves)
    # A label that is matched by its number, or by the user's mapping, stays where it is, whatever the names.
    matches = labels.match(sample.tested.data, labels.Classes(len(names), names), sample.tested.mapping)
    are_followed = all(matches[word] == moves.get(target or 0, target) for word, target in sample.matches.items())
    return names if are_followed else []


def _as_typed(names: list[str]) -> str:
    is_plain = all(name.replace(" ", "").replace("_", "").replace("-", "").isalnum() for name in names)
    return ",".join(names) if is_plain else json.dumps(names, ensure_ascii=False)
