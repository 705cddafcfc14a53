"""What a replay shows. A weakness's pick is its place in the list."""

from fuzzlens.replays.results import CAVEAT, CaseOutcome, ReplayedWeakness, ReplayResults
from fuzzlens.suites.file import Suite
from fuzzlens.text import plural
from fuzzlens.views.view import Answer, Example, Gallery, Picture, Table, TableCell, View

WEAKNESSES = 14
_EXAMPLES = 12


def replay_view(results: ReplayResults) -> View:
    return View(
        title=f"{results.model} on the findings of {results.suite.manifest.origin.model}",
        headline=results.headline,
        tone="bad" if results.failing else "neutral",
        sentences=[*results.details, CAVEAT],
        warnings=results.warnings,
        blocks=[weakness_table(results)] if results.weaknesses else [],
        pictures=lambda: [cases(results)],
    )


def weakness_table(results: ReplayResults, first: int = 0) -> Table:
    rows: list[list[str | TableCell]] = []
    for position, weakness in enumerate(results.weaknesses[first : first + WEAKNESSES], start=first):
        counts = (len(weakness.outcomes), weakness.fixed, len(weakness.failing))
        rows.append([TableCell(weakness.title, pick=str(position)), *(f"{count:,}" for count in counts)])
    caption = f"Of {len(results.weaknesses):,}, those with the most failing cases come first."
    return Table(
        ("Weakness", "Cases", "Fixed", "Failing"), rows, caption=caption if len(results.weaknesses) > WEAKNESSES else ""
    )


def cases(results: ReplayResults, weakness: ReplayedWeakness | None = None) -> Gallery:
    """One weakness's cases, or else one case of each weakness. Those that still fail come first."""
    if weakness:
        outcomes = sorted(weakness.outcomes, key=lambda outcome: outcome.is_fixed)
        title = weakness.title
    else:
        outcomes = [(each.failing or each.outcomes)[0] for each in results.failing_weaknesses or results.weaknesses]
        title = "Still failing, one case of each weakness" if results.failing else "One case of each weakness"
    caption = f"These are the first {_EXAMPLES} of {plural(len(outcomes), 'case' if weakness else 'weakness')}."
    examples = [_example(results.suite, outcome) for outcome in outcomes[:_EXAMPLES]]
    return Gallery(examples, title=title, caption=caption if len(outcomes) > _EXAMPLES else "")


def _example(suite: Suite, outcome: CaseOutcome) -> Example:
    """The seed over the label, and the case over the old and the new answer."""
    case = outcome.case
    label = Answer(f"label: {case.label}")
    answers = [Answer(f"old: {case.mistaken_for}", True), Answer(f"new: {outcome.answer}", not outcome.is_fixed)]
    if outcome.is_masked:
        answers.append(Answer("but unproven", True))
    if case.seed is None:
        return Example([Picture(suite.pictures.of_case(case), "Generated", [label, *answers])])
    seed = Picture(suite.pictures.of_seed(case), f"Case {case.id}", [label])
    return Example([seed, Picture(suite.pictures.of_case(case), case.cause, answers)])
