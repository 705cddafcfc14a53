"""A diff's verdict and figures in words, the same in the terminal, on the page, in the report and in CI."""

from fuzzlens.diffs.comparison import CLEAN_IMAGES, Verdict
from fuzzlens.diffs.paired import Change
from fuzzlens.diffs.results import ALL_CONDITIONS, Part, Results
from fuzzlens.scorecards.wording import listed
from fuzzlens.text import plural

_NAMED_PARTS = 3
_HEADLINES = {
    Verdict.BETTER: "The new model is better.",
    Verdict.WORSE: "The new model is worse.",
    Verdict.MIXED: "The new model is better in some ways, and worse in others.",
    Verdict.NO_CLEAR_DIFFERENCE: "There is no clear difference.",
}


def headline(results: Results) -> str:
    if results.verdict == Verdict.MIXED and not results.setup.is_labelled:
        return "The two models disagree."
    return _HEADLINES[results.verdict]


def reasons(results: Results) -> list[str]:
    """The sentences that follow the headline: where the models clearly differ, and what could have gone unseen."""
    inputs = plural(results.old_is_right.size, "input")
    if results.has_same_answers:
        return [f"The two models give the same answer for every one of the {inputs}."]
    sentences = []
    if results.losses:
        start = "It is clearly worse" if results.setup.is_labelled else "Their answers clearly differ"
        sentences.append(f"{start} {_places(results, results.losses)}.")
    if results.gains:
        sentences.append(f"It is clearly better {_places(results, results.gains)}.")
    sentences += [sentence(results, results.part(subject)) for subject in (CLEAN_IMAGES, ALL_CONDITIONS)]
    if results.setup.tolerance:
        sentences.append(f"A difference counts only if it is clearly over {100 * results.setup.tolerance:g}%.")
    if not results.losses:
        unseen = -100 * min(change.difference.low for change in results.comparison.conditions.values())
        if unseen >= 1:
            images = plural(results.images, "image")
            sentences.append(f"With {images}, a loss of {unseen:.0f} points under one condition is not ruled out.")
    return sentences


def _places(results: Results, parts: list[Part]) -> str:
    named = [f"{place(results, part)} ({figures(results, part.change)})" for part in parts[:_NAMED_PARTS]]
    if len(parts) > _NAMED_PARTS:
        named.append(f"in {plural(len(parts) - _NAMED_PARTS, 'more place')}")
    return listed(named)


def place(results: Results, part: Part) -> str:
    """Where a part's inputs are, as in `under fog at severity 3` or `for class 7 on the clean images`."""
    if condition := results.condition(part):
        where = f"under {condition.phrase}"
        if part.severity:
            where += f" at severity {part.severity}"
    else:
        where = "on the clean images" if part.subject == CLEAN_IMAGES else "under all conditions together"
    if part.label is None:
        return where
    for_class = f"for class {results.setup.class_name(part.label)}"
    return for_class if part.subject == ALL_CONDITIONS else f"{for_class} {where}"


def title(results: Results, subject: str) -> str:
    """A subject's name in a table."""
    if subject == CLEAN_IMAGES:
        return "Clean images"
    if subject == ALL_CONDITIONS:
        return "All conditions"
    return results.setup.condition(subject).title


def figures(results: Results, change: Change) -> str:
    """The two accuracies, as in `91.0% → 62.3%`. Without labels, the share of the answers that differ."""
    if results.setup.is_labelled:
        return f"{change.old:.1%} → {change.new:.1%}"
    return f"{change.broken / change.inputs:.1%}"


def points(share: float, decimals: int = 1) -> str:
    """A difference of shares in percentage points, with its sign."""
    rounded = round(100 * share, decimals)
    if rounded == 0:
        return f"{0:.{decimals}f}"
    return f"{rounded:+.{decimals}f}".replace("-", "−")


def interval(results: Results, change: Change) -> str:
    difference = change.difference
    if results.setup.is_labelled:
        return f"{points(difference.low)} to {points(difference.high)}"
    return f"{abs(100 * difference.high):.1f}–{abs(difference.low):.1%}"


def sentence(results: Results, part: Part) -> str:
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


def judgement(results: Results, part: Part) -> str:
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
