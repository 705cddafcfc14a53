"""What a campaign shows."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from fuzzlens import library
from fuzzlens.campaign import ranking, reviews, sentences
from fuzzlens.campaign.counts import Counts
from fuzzlens.campaign.gaps import training_blocks
from fuzzlens.campaign.lineages import lineage_text
from fuzzlens.campaign.measuring.record import main_weaknesses
from fuzzlens.campaign.measuring.view import leading_rows, why_only_examples
from fuzzlens.campaign.ranking import DescribedWeakness
from fuzzlens.campaign.results import advice, warnings
from fuzzlens.campaign.selection import EVERYTHING, Selection
from fuzzlens.campaign.sentences import filter_phrases
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import (
    Discovery,
    as_weaknesses,
    counted_verdicts,
    discoveries,
    groups,
    untested_classes,
    weakness_spelling,
    without_doubtful,
)
from fuzzlens.pictures import amplified_difference
from fuzzlens.records import GENERATION, GRADIENT_NOISE, NO_SEED, Finding, Progress, Seed, Setup, change_made_by
from fuzzlens.runs import control
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.text import plural
from fuzzlens.views.colours import ACCENT, GREY, colour
from fuzzlens.views.view import (
    Block,
    Curves,
    Example,
    Gallery,
    HeatMap,
    Picture,
    Series,
    Stat,
    Stats,
    Table,
    TableCell,
    Text,
    View,
)

WEAKNESS_MAP_HELP = (
    "Each number is how many different wrong classes one true class has turned into under one change alone. "
    "An empty cell means that nothing was found, not that nothing is there."
)
_BEST = 24  # findings that get a card
_CANDIDATES = 10 * _BEST
_WEAKNESSES = 16
_MAP_ROWS = 12
_CURVE_POINTS = 200


def campaign_view(store: CampaignStore, selection: Selection = EVERYTHING) -> View:
    """Its counts, weaknesses and pictures are of the selected findings, and the rest is of the whole run."""
    setup = store.setup()
    progress = store.progress()
    discovered = discoveries(store, selection)
    leading_count = 0 if main_weaknesses(store) else len(discoveries(store))
    outcome = sentences.outcome_sentence(control.status(store), progress, setup, leading_count)
    tested = f"{library.title(store.subject)} on {library.title(store.settings.data)}"
    if setup is None:
        return View(tested, outcome, warnings=warnings(store))
    counts = store.counts(selection)
    notes = advice(store, progress, setup)
    if filters := filter_phrases(selection, setup):
        whole_run = f"The whole run has {sentences.counts_sentence(store.counts())}."
        unfiltered = "The main weaknesses, failures, inputs, time, charts and coverage are the whole run's."
        notes.insert(0, f"Filtered to: {'; '.join(filters)}. {whole_run} {unfiltered}")
    blocks: list[Block] = []
    main = leading_rows(store, setup)
    if main:
        blocks.append(main)
    if progress.inputs:
        blocks.append(_totals(setup, progress, counts, len(discovered)))
    if counts.listed and not main:
        blocks.append(_first_weaknesses(store, setup, selection, len(discovered)))
    if progress.coverage:
        blocks.append(coverage_table(progress.coverage, setup.cells, setup.neurons, store.settings.layers))
        blocks += training_blocks(store)
    found = sentences.with_weaknesses(len(discovered), sentences.counts_sentence(counts))
    caveat = why_only_examples(store, setup) if progress.inputs and not main else ""
    return View(
        title=f"{tested}: {plural(len(main.examples), 'main weakness') if main else found}",
        outcome=outcome or "Still at work.",
        sentences=[caveat] if caveat else [],
        warnings=notes,
        blocks=blocks,
        details=partial(_details, store, setup, selection, discovered),
    )


def _totals(setup: Setup, progress: Progress, counts: Counts, weaknesses: int) -> Stats:
    values = {
        "Weaknesses": f"{weaknesses:,}",
        "Findings": f"{counts.findings:,}",
        "Failures with repeats": f"{progress.failures:,}",
        "Inputs tried": f"{progress.inputs:,}",
        "Invalid inputs": f"{progress.invalid:,}",
        "Seeds broken": f"{counts.seeds_broken:,} of {setup.seeds:,}" if setup.seeds else "",
        f"Search time ({setup.device.upper()})": f"{progress.seconds:.1f} s",
    }
    return Stats([Stat(label, value) for label, value in values.items() if value])


def _first_weaknesses(store: CampaignStore, setup: Setup, selection: Selection, count: int) -> Gallery:
    counted = as_weaknesses(store.findings, setup, selection)
    described = ranking.describe(store, setup, groups(store, setup, counted), limit=_WEAKNESSES)
    cards = weakness_cards(store, setup, described)
    if not count:
        return replace(cards, title="Findings, of which none is confirmed")
    return replace(cards, title="Weaknesses" if len(described) == count else f"The first of {count:,} weaknesses")


def weakness_cards(store: CampaignStore, setup: Setup, weaknesses: Sequence[DescribedWeakness]) -> Gallery:
    examples = []
    for weakness in weaknesses:
        pictures = [Picture(image, heading) for heading, image in ranking.pictures(store, weakness).items()]
        marks = ["on the edge"] if weakness.is_on_edge else []
        if weakness.example.verdict not in counted_verdicts(setup):
            marks.append(weakness.example.verdict)
        examples.append(Example(pictures, weakness.title, weakness.sentence, marks, weakness_spelling(weakness.group)))
    pictures_are = "The pictures are a seed, its mildest failure, and the strongest. " if setup.seeds else ""
    return Gallery(examples, "cards", caption=pictures_are + ranking.RANKING)


def coverage_table(coverage: Mapping[str, float], cells: Mapping[str, int], neurons: int, layers: str) -> Table:
    rows: list[list[str | TableCell]] = []
    for spelling, value in coverage.items():
        name = TableCell(spelling, description=CriterionSettings.parse_stored(spelling).summary())
        rows.append([name, *sentences.coverage_text(spelling, value, cells)])
    title = f"Coverage of {neurons:,} neurons ({layers} layers)" if neurons else "Coverage of the logits"
    return Table(("", "", ""), rows, title=title)


def weakness_map(store: CampaignStore, setup: Setup, weaknesses: Sequence[Discovery]) -> HeatMap:
    """The weaknesses of one change each, by true class. A cell's pick is its label and its change, as JSON."""
    single = [weakness for weakness in weaknesses if len(weakness.needs) == 1]
    counts = Counter((weakness.label, weakness.needs[0]) for weakness in single)
    by_label = Counter(weakness.label for weakness in single)
    labels = list(range(setup.classes))
    caption = "A row for each true class."
    if setup.classes > _MAP_ROWS:
        labels = sorted(label for label, _ in by_label.most_common(_MAP_ROWS))
    if len(by_label) > _MAP_ROWS:
        caption = f"The {_MAP_ROWS} true classes with the most, of {len(by_label):,} that have any."
    if combined := len(weaknesses) - len(single):
        caption += f" {combined:,} more {'needs' if combined == 1 else 'need'} several changes together."
    titles = {mutator.name: mutator.title for mutator in store.settings.mutators}
    titles |= {GRADIENT_NOISE: "Gradient noise", GENERATION: "Generation"}
    changes = {change: titles.get(change, change) for change in map(change_made_by, setup.operators)}
    largest = max(counts.values(), default=1)

    def cell(label: int, change: str) -> TableCell:
        count = counts[label, change]
        if not count:
            return TableCell("", 0)
        description = f"{setup.class_name(label)} under {changes[change]}: {plural(count, 'wrong class')}"
        return TableCell(str(count), count / largest, description=description, pick=json.dumps([label, change]))

    untested = untested_classes(store, setup)

    def row_title(label: int) -> TableCell:
        name = setup.class_name(label)
        return TableCell(f"{name} (untested)", description=untested[label]) if label in untested else TableCell(name)

    rows = [[row_title(label), *(cell(label, change) for change in changes)] for label in labels]
    column = store.settings.strategy.operator if list(changes) == setup.operators else "change"  # aims share a column
    title = f"Weaknesses by {column} and class"
    return HeatMap(("", *changes.values()), rows, is_amount=True, has_upright_titles=True, title=title, caption=caption)


def curves(curve: Sequence[Progress], setup: Setup) -> tuple[Curves, Curves]:
    """The coverage of each criterion that is a share, and the findings, against the inputs."""
    inputs = [point.searched_inputs for point in curve]
    coverage = {name: Series(inputs, [point.coverage[name] for point in curve], colour(name)) for name in setup.cells}
    found = {"findings": Series(inputs, [point.findings for point in curve], GREY, is_dashed=True)}
    if setup.referee:
        found["confirmed by the referee"] = Series(inputs, [point.confirmed for point in curve], ACCENT, is_dashed=True)
    return Curves(coverage, "inputs", has_shares=True, title="Coverage"), Curves(found, "inputs", title="Findings")


def _details(store: CampaignStore, setup: Setup, selection: Selection, discovered: list[Discovery]) -> list[Block]:
    blocks: list[Block] = []
    if main_weaknesses(store) and store.counts(selection).listed:
        blocks.append(_first_weaknesses(store, setup, selection, len(discovered)))
    if any(len(weakness.needs) == 1 for weakness in discovered):
        heat_map = weakness_map(store, setup, discovered)
        blocks.append(replace(heat_map, caption=f"{WEAKNESS_MAP_HELP} {heat_map.caption}"))
    if best := _best_findings(store, without_doubtful(store.findings, selection)):
        examples = [finding_example(finding, seed_of(store, finding), setup) for finding in best]
        caption = f"{'The smallest changes' if setup.seeds else 'The first'}, spread over the class pairs."
        blocks.append(Gallery(examples, title="The best findings", caption=caption))
    if store.progress().inputs:
        blocks += [lines for lines in curves(store.curve(_CURVE_POINTS), setup) if lines.series]
    return [*blocks, Text(_definitions(store, setup), title="What the words mean")]


def _definitions(store: CampaignStore, setup: Setup) -> list[str]:
    by_mutator = ", and for each mutator" if store.settings.distinct == "mutator" else ""
    lines = [
        "A weakness is a true class, a wrong class and the change that turns one into the other.",
        f"A finding is an image that shows one, counted once for each seed and wrong class{by_mutator}.",
        "It is confirmed if a second model, the referee, is sure that the image still shows its label. "
        "The referee can be wrong too."
        if setup.referee
        else "This run had no referee, so nothing but your eyes checks that an image still shows its label.",
    ]
    reviewed = reviews.tally(store.folder)
    if reviewed.real or reviewed.not_real:
        lines.append(
            f"A person marked {reviewed.real:,} as real and {reviewed.not_real:,} as not, which outranks any model."
        )
    return lines


def seed_of(store: CampaignStore, finding: Finding) -> Seed | None:
    return None if finding.seed_id == NO_SEED else store.seed(finding.seed_id)


def finding_example(finding: Finding, seed: Seed | None, setup: Setup) -> Example:
    pictures = [Picture(finding.image, "Result")]
    if seed:
        difference, gain = amplified_difference(finding.image, seed.image)
        pictures = [Picture(seed.image, "Seed"), *pictures, Picture(difference, f"Difference ×{gain}")]
    title = f"{setup.class_name(finding.label)} → {setup.class_name(finding.prediction)}"
    state = f"Finding {finding.id}, {finding.verdict}; {finding.confidence:.0%} sure and wrong."
    return Example(pictures, title, f"{state} {lineage_text(finding.lineage)}")


def _best_findings(store: CampaignStore, selection: Selection) -> list[Finding]:
    """The findings that are closest to their seeds, taking each class pair's first before any pair's second."""
    candidates = list(store.findings.select(replace(selection, order="closest"), limit=_CANDIDATES))
    seen: Counter[tuple[int, int]] = Counter()
    rank_in_pair = {}
    for finding in candidates:
        pair = (finding.label, finding.prediction)
        seen[pair] += 1
        rank_in_pair[finding.id] = seen[pair]
    candidates.sort(key=lambda finding: rank_in_pair[finding.id])
    return candidates[:_BEST]
