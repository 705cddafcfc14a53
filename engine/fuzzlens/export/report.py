"""A campaign as one HTML file, with no script and nothing to fetch. Its template is `assets/web/report.html`."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from fuzzlens import library
from fuzzlens.errors import RunError
from fuzzlens.export import report_charts
from fuzzlens.export.templates import template
from fuzzlens.pictures import amplified_difference, is_photograph
from fuzzlens.presentation import account, ranking, sentences
from fuzzlens.presentation.advice import advice
from fuzzlens.presentation.command import to_command
from fuzzlens.presentation.filters import as_weaknesses, filter_phrases, without_doubtful
from fuzzlens.presentation.lineages import lineage_text
from fuzzlens.presentation.weakness_map import weakness_map
from fuzzlens.records import Finding, Progress, Setup
from fuzzlens.runs import CampaignStore, Selection, control, reviews, weakness_groups
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.files import to_toml
from fuzzlens.text import printable

BEST = 24  # findings that get a card
WEAKNESSES = 16  # that are shown with pictures
_CANDIDATES = 10 * BEST
_CURVE_POINTS = 200
_PICTURE_SIDE = 224


@dataclass(frozen=True)
class _Card:
    finding: Finding
    pictures: dict[str, np.ndarray]  # by caption
    lineage: str


@dataclass(frozen=True)
class _CoverageRow:
    criterion: str
    value: str
    count: str
    description: str


def report(store: CampaignStore, selection: Selection) -> str:
    """The report. Its counts, weaknesses and pictures are of the selected findings, and the rest of the whole run."""
    setup = store.setup()
    if setup is None:
        raise RunError(f"Run {store.id} has not begun, so there is nothing to report. Wait for it, or resume it.")
    progress = store.progress()
    settings = store.settings
    findings = store.findings
    counts = store.counts(selection)
    shown = without_doubtful(findings, selection)
    discovered = weakness_groups.discoveries(store, selection)
    groups = weakness_groups.groups(store, setup, as_weaknesses(findings, setup, selection))
    weaknesses = ranking.describe(store, setup, groups, limit=WEAKNESSES)
    html = template("report.html", class_name=setup.class_name, picture_side=_PICTURE_SIDE).render(
        store=store,
        setup=setup,
        progress=progress,
        tested=f"{library.title(settings.model)} on {library.title(settings.data)}",
        counts=counts,
        headline=sentences.with_weaknesses(len(discovered), sentences.counts_sentence(counts)),
        not_a_rate=sentences.NOT_A_RATE,
        filters=filter_phrases(selection, setup),
        whole_run=sentences.counts_sentence(store.counts()),
        outcome=sentences.state_sentence(control.status(store)) or "Still at work.",
        notes=advice(store, progress, setup),
        account=account.sections(store.tested()),
        reviews=reviews.tally(store.folder),
        charts=report_charts.charts(store.curve(_CURVE_POINTS), setup),
        chart_width=report_charts.WIDTH,
        chart_height=report_charts.HEIGHT,
        coverage=_coverage_rows(progress, setup),
        weakness_count=len(discovered),
        weaknesses=[(weakness, ranking.pictures(store, weakness)) for weakness in weaknesses],
        ranking=ranking.RANKING,
        map=weakness_map(store, setup, discovered),
        cards=[_card(store, finding) for finding in _best_findings(store, shown)],
        is_photograph=is_photograph(setup.image_shape),
        command=None if settings.in_memory else to_command(settings),
        toml=to_toml(settings),
    )
    return printable(html)


def _coverage_rows(progress: Progress, setup: Setup) -> list[_CoverageRow]:
    rows = []
    for spelling, value in progress.coverage.items():
        value_text, count_text = sentences.coverage_text(spelling, value, setup.cells)
        description = CriterionSettings.parse_stored(spelling).summary()
        rows.append(_CoverageRow(criterion=spelling, value=value_text, count=count_text, description=description))
    return rows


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
    return candidates[:BEST]


def _card(store: CampaignStore, finding: Finding) -> _Card:
    is_generated = finding.seed_id < 0
    if is_generated:
        pictures = {"Result": finding.image}
    else:
        seed = store.seed(finding.seed_id).image
        difference, gain = amplified_difference(finding.image, seed)
        pictures = {"Seed": seed, "Result": finding.image, f"Difference ×{gain}": difference}
    return _Card(finding, pictures, lineage_text(finding.lineage))
