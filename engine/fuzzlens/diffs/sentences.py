"""A diff's verdict and figures in words, the same in the terminal, on the page, in the report and in CI."""

import math

import numpy as np

from fuzzlens.diffs.results import ALL_CONDITIONS, CLEAN_IMAGES, DiffResults, Part
from fuzzlens.diffs.store import NEW, OLD, DiffStore
from fuzzlens.messages import Fix, Message
from fuzzlens.stats.paired import Change, Verdict, points
from fuzzlens.text import listed, plural

_FEW_IMAGES = 100
_MOST_DISAGREEMENT = 0.5  # on clean images, before two models of one task look wrongly matched


_NAMED_PARTS = 3
_NOTABLE_POINTS = 2  # of a loss on the clean images that may hide behind no fall at all
_HEADLINES = {
    Verdict.BETTER: "The new model is better.",
    Verdict.WORSE: "The new model is worse.",
    Verdict.MIXED: "The new model is better in some ways, and worse in others.",
    Verdict.NO_CLEAR_DIFFERENCE: "There is no clear difference.",
}


def headline(results: DiffResults) -> str:
    text = _verdict_in_words(results)
    return f"So far, {text[0].lower()}{text[1:]}" if results.images < results.setup.images else text


def _verdict_in_words(results: DiffResults) -> str:
    if results.verdict == Verdict.MIXED and not results.setup.is_labelled:
        return "The two models disagree."
    if results.losses or not results.gains:
        return _HEADLINES[results.verdict]
    clean = results.comparison.clean
    falls = results.comparison.open_falls
    if falls or (clean.difference.value < 0 and _unseen_loss(clean)):
        part = results.part(CLEAN_IMAGES, label=next(iter(falls), None))
        return f"The new model gains in places, but a loss {_places(results, [part])} is not ruled out."
    if clean.broken and _unseen_loss(clean) >= _NOTABLE_POINTS:
        loss = plural(_unseen_loss(clean), "point")
        return f"The new model is better in places, but a loss of {loss} on the clean images is not ruled out."
    return _HEADLINES[Verdict.BETTER]


def _unseen_loss(change: Change) -> int:
    """The largest loss that the interval leaves room for, in whole points. It is 0 if that is within the tolerance."""
    return math.ceil(-100 * change.difference.low) if change.difference.low < -change.tolerance else 0


def reasons(results: DiffResults) -> list[str]:
    """The sentences that follow the headline: where the models clearly differ, and what could have gone unseen."""
    inputs = plural(results.inputs, "input")
    if results.has_same_answers:
        return [f"The two models give the same answer for every one of the {inputs}."]
    sentences = []
    if results.losses:
        start = "It is clearly worse" if results.setup.is_labelled else "Their answers clearly differ"
        sentences.append(f"{start} {_places(results, results.losses)}.")
    if results.gains:
        sentences.append(f"It is clearly better {_places(results, results.gains)}.")
    sentences.append(sentence(results, results.part(CLEAN_IMAGES)))
    if any(accuracy.is_unbalanced for accuracy in results.clean_accuracies.values()):
        old, new = (accuracy.balanced.value for accuracy in results.clean_accuracies.values())
        sentences.append(f"Balanced over the classes, it goes from {old:.1%} to {new:.1%}.")
    if results.setup.conditions:
        sentences.append(sentence(results, results.part(ALL_CONDITIONS)))
    if results.setup.tolerance:
        sentences.append(f"A difference counts only if it is clearly over {100 * results.setup.tolerance:g}%.")
    if not results.losses:
        changes = results.comparison.conditions.values() or [results.comparison.clean]
        unseen = -100 * min(change.difference.low for change in changes)
        if unseen >= 1:
            images = plural(results.images, "image")
            where = " under one condition" if results.setup.conditions else ""
            sentences.append(f"With {images}, a loss of {plural(round(unseen), 'point')}{where} is not ruled out.")
    return sentences


def basis(results: DiffResults) -> str:
    """How many images the figures rest on."""
    clean = results.comparison.clean.images
    if clean == results.images or not results.setup.conditions:
        return f"Every row rests on the same {plural(clean, 'image')}."
    return f"The clean figures rest on {plural(clean, 'image')}, and the others on {results.images:,}."


def _places(results: DiffResults, parts: list[Part]) -> str:
    named = [f"{place(results, part)} ({figures(results, part.change)})" for part in parts[:_NAMED_PARTS]]
    if len(parts) > _NAMED_PARTS:
        named.append(f"in {plural(len(parts) - _NAMED_PARTS, 'more place')}")
    return listed(named)


def place(results: DiffResults, part: Part) -> str:
    """Where a part's inputs are, as in `under fog at severity 3` or `for class 7 on the clean images`."""
    if condition := results.condition(part):
        where = f"under {condition.phrase}{condition.at(part.severity)}"
    else:
        where = "on the clean images" if part.subject == CLEAN_IMAGES else "under all conditions together"
    if part.label is None:
        return where
    for_class = f"for class {results.setup.class_name(part.label)}"
    return for_class if part.subject == ALL_CONDITIONS else f"{for_class} {where}"


def title(results: DiffResults, subject: str) -> str:
    """A subject's name in a table."""
    if subject == CLEAN_IMAGES:
        return "Clean images"
    if subject == ALL_CONDITIONS:
        return "All conditions"
    return results.setup.condition(subject).title


def figures(results: DiffResults, change: Change) -> str:
    """The two accuracies, as in `91.0% → 62.3%`. Without labels, the share of the answers that differ."""
    if results.setup.is_labelled:
        return f"{change.old:.1%} → {change.new:.1%}"
    return f"{change.broken / change.inputs:.1%}"


def interval(results: DiffResults, change: Change) -> str:
    difference = change.difference
    if results.setup.is_labelled:
        return f"{points(difference.low)} to {points(difference.high)}"
    return f"{abs(100 * difference.high):.1f}–{abs(difference.low):.1%}"


def sentence(results: DiffResults, part: Part) -> str:
    """All of a part's figures."""
    change = part.change
    where = place(results, part)
    where = where[0].upper() + where[1:]
    inputs = plural(change.inputs, "image" if part.has_one_input_an_image else "input")
    if not results.setup.is_labelled:
        share = f"{figures(results, change)} (interval: {interval(results, change)})"
        return f"{where}, the answers differ for {change.broken:,} of {inputs}, or {share}."
    difference = f"{points(change.difference.value)} points; interval: {interval(results, change)}"
    return (
        f"{where}, accuracy goes from {change.old:.1%} to {change.new:.1%} ({difference}), "
        f"with {change.fixed:,} of {inputs} fixed and {change.broken:,} broken."
    )


def judgement(results: DiffResults, part: Part) -> str:
    """A word or two for a row of a table, such as `worse` or `worse in part`. Empty if no difference is clear."""
    worse = "worse" if results.setup.is_labelled else "differs"
    if part.change.is_worse:
        return worse
    is_whole_subject = part.label is None and part.severity is None
    if is_whole_subject and any(loss.topic == part.topic for loss in results.losses):
        return f"{worse} in part"
    if part.change.is_better:
        return "better"
    if is_whole_subject and any(gain.topic == part.topic for gain in results.gains):
        return "better in part"
    return ""


def warnings(store: DiffStore) -> list[str]:
    """What is doubtful about the set-up, and about the results so far."""
    found = store.setup_warnings()
    results = DiffResults.read(store)
    if results is None:
        return found
    setup = results.setup
    if setup.hashes["old model"] == setup.hashes["new model"] and results.has_same_answers:
        found.append(
            Message("Both models have the same weights.", Fix("give another checkpoint to compare", "new_weights"))
        )
    if setup.images < _FEW_IMAGES:
        images = plural(setup.images, "image")
        where = " under the conditions" if setup.clean_images > setup.images else ""
        found.append(f"With only {images}{where}, just a large difference can be clear. A few hundred show more.")
    for model in results.guessing_models:
        found.append(
            f"The {model} model reads the clean images little better than guessing. Its class names or its "
            "preprocessing may be wrong: run the health check (`fuzzlens check`) on it."
        )
    for model, accuracy in results.clean_accuracies.items():
        if accuracy.missed_classes and not accuracy.is_guessing:
            found.append(accuracy.missed_sentence(setup.class_names, f"The {model} model"))
    if not setup.is_labelled and results.comparison.clean.difference.high < -_MOST_DISAGREEMENT:
        found.append(
            Message(
                "The models disagree on most of the clean images.",
                Fix("if the new one is a copy, check its class names", "new_classes"),
                Fix("its size", "new_size"),
                Fix("its normalisation", "new_normalise"),
            )
        )
    for model, side in (("old", OLD), ("new", NEW)):
        answers = (results.clean_answers.predictions[..., side], results.answers.predictions[:, 1:, side])
        if count := sum(np.count_nonzero(part == setup.no_answer) for part in answers):
            found.append(f"The {model} model gave NaN or infinity for {plural(int(count), 'input')}.")
    return found


def name(results: DiffResults, part: Part) -> str:
    """What a part's row is called: its class if it has one, and otherwise its subject."""
    if part.label is None:
        return title(results, part.subject)
    return results.setup.class_name(part.label)
