"""An audit's results in words."""

from fuzzlens.audits.records import PatchTest, PatchVerdict, WeakGroup
from fuzzlens.audits.results import AuditResults
from fuzzlens.stats.intervals import percent, with_interval
from fuzzlens.text import listed, plural

_OPENING_SENTENCES = 3
_FEWEST_AGREED = 3  # two models share a few confident mistakes even where every label is right
_LEAST_AGREED_SHARE = 0.01
_FEWEST_TO_COMPARE = 5


def opening(results: AuditResults, *, is_finished: bool) -> list[str]:
    """At most three sentences, the most important first."""
    found = [shortcut_sentence(results, test) for test in results.shortcuts]
    found += filter(None, [_leaks_sentence(results), _labels_sentence(results)])
    found += map(group_sentence, results.causes.groups or ())
    if not found and is_finished:
        return [_nothing_found(results), accuracy_sentence(results)]
    return [*found, accuracy_sentence(results)][:_OPENING_SENTENCES]


def accuracy_sentence(results: AuditResults) -> str:
    accuracy = results.accuracy
    if accuracy is None:
        return f"The {plural(len(results.rows), 'image')} have no labels, so no answer can be called a mistake."
    if missed := accuracy.missed_sentence(results.setup.class_names):
        return missed
    sentence = f"The model gets {with_interval(accuracy.overall)} of {accuracy.basis} right"
    for (label, answer), count in results.confusions.most_common():
        if label != answer and count > 1:
            return (
                f"{sentence}, and most often takes {results.name(label)} for {results.name(answer)} ({count:,} times)."
            )
    return f"{sentence}."


def shortcut_sentence(results: AuditResults, test: PatchTest) -> str:
    occurrence = test.occurrence
    assert occurrence is not None
    name = results.name(test.label)
    if test.turned.share.value >= occurrence.lost.share.value / 2:
        proof = f"pasted into images of other classes, it turns {with_interval(test.turned.share)} of them into {name}"
    else:
        proof = f"{occurrence.lost} images are no longer read as {name} once it is painted out"
    sentence = f"The model has a shortcut to {name}, a small mark: {proof}"
    without = occurrence.class_without
    is_worse_without = without.images >= _FEWEST_TO_COMPARE and without.share.is_below(occurrence.class_with.share)
    if results.setup.is_labelled and is_worse_without:
        return f"{sentence}, and it gets only {without} images of {name} right that lack the mark."
    return f"{sentence}."


def patch_sentence(results: AuditResults, test: PatchTest) -> str:
    """What the test of any patch shows."""
    name = results.name(test.label)
    turned = f"turns {test.turned} other images into {name}, against {test.control_turned.hits:,} for another part"
    return {
        PatchVerdict.SHORTCUT: f"It recurs almost pixel for pixel, and the answer follows it. It {turned}.",
        PatchVerdict.IGNORED: f"It recurs almost pixel for pixel, but the answer does not follow it. It {turned}.",
        PatchVerdict.CONTENT: f"It {turned}. But it does not recur pixel for pixel, so it may be real content.",
        PatchVerdict.HARMLESS: f"It does not clearly carry the answer. It {turned}.",
    }[test.verdict]


def _leaks_sentence(results: AuditResults) -> str:
    leaks = results.causes.leaks
    if not leaks:
        return ""
    copies = "is a near-copy of a training image" if len(leaks) == 1 else "are near-copies of training images"
    sentence = f"{len(leaks):,} of the {len(results.rows):,} images {copies}"
    without = results.accuracy_with({})
    if results.accuracy is None or without.images == 0:
        return f"{sentence}."
    overall = results.accuracy.overall.value
    return f"{sentence}: the accuracy is {overall:.1%}, and {without.share.value:.1%} without them."


def _labels_sentence(results: AuditResults) -> str:
    agreed = sum(suspect.is_agreed for suspect in results.open_suspects())
    corrected = len(results.corrections)
    if corrected:
        accuracy = results.accuracy_with(results.corrections).share.value
        return f"You have corrected {plural(corrected, 'label')}, which makes the accuracy {accuracy:.1%}."
    if agreed < max(_FEWEST_AGREED, _LEAST_AGREED_SHARE * len(results.rows)):
        return ""
    return f"{agreed:,} labels are worth a look: the model and the referee are both sure of one other class."


def group_sentence(group: WeakGroup) -> str:
    return (
        f"The model does worse on {group.description}: it gets {percent(group.right.share)} of those "
        f"{group.right.images:,} right, against {group.expected:.0%} of the other images of their classes."
    )


def _nothing_found(results: AuditResults) -> str:
    causes = results.causes
    checked = {
        "no shortcut": bool(causes.patches),
        "no copy of a training image": causes.leaks is not None,
        "no group in which it does worse": causes.groups is not None,
    }
    negatives = [words for words, was_checked in checked.items() if was_checked]
    return f"Nothing found: {listed(negatives)}." if negatives else "Nothing could be searched for."


def left_out(results: AuditResults) -> list[str]:
    """What the audit could not do, for lack of labels, images, training images or a referee."""
    setup = results.setup
    sentences = []
    if not setup.is_labelled:
        sentences.append(
            "With no labels, it has no mistakes, suspect labels or groups, and the answers stand for classes."
        )
    unsearched = len(set(results.classes.tolist()) - {setup.classes}) - len(results.searched)
    if unsearched:
        sentences.append(
            f"It did not search {plural(unsearched, 'class')} for a shortcut. It takes the 20 with the most mistakes, "
            "of those that have 8 images."
        )
    if not setup.has_training:
        sentences.append(
            "With no training images, it did not look for copies of them, or for a mark that only they have."
        )
    if setup.is_labelled and not setup.has_referee:
        sentences.append("With no referee, only the model doubts the labels, and images are not grouped by likeness.")
    return sentences
