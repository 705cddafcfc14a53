"""A campaign as one HTML file, with no script and nothing to fetch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jinja2

from fuzzlens import library
from fuzzlens.errors import RunError
from fuzzlens.paths import ASSETS
from fuzzlens.pictures import amplified_difference, data_url, is_photograph
from fuzzlens.presentation import summary
from fuzzlens.presentation.colours import colour
from fuzzlens.presentation.command import to_command
from fuzzlens.presentation.lineages import lineage_text
from fuzzlens.presentation.weaknesses import weaknesses
from fuzzlens.records import Finding, Progress, Setup
from fuzzlens.runs import CampaignStore, Selection, control, reviews
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.files import to_toml

BEST, WEAKNESSES = 24, 5
_WIDTH, _HEIGHT = 420, 190


@dataclass(frozen=True)
class _Line:
    name: str
    colour: str
    points: str


def report(store: CampaignStore, selection: Selection) -> str:
    """The weaknesses and pictures are of the selected findings, and the totals and curves of the whole run."""
    setup, progress, settings = store.setup(), store.progress(), store.settings
    if setup is None:
        raise RunError(f"Run {store.id} has not begun, so there is nothing to report. Wait for it, or resume it.")
    curve, selected = store.curve(200), store.findings.count(selection)
    real = replace(selection, verdicts=["confirmed"])
    shown = real if not selection.verdicts and store.findings.count(real) else selection
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "picture": lambda image: data_url(image, 224),
        "name": setup.class_name,
        "count": "{:,}".format,
    }
    return environment.from_string((ASSETS / "web" / "report.html").read_text(encoding="utf-8")).render(
        store=store,
        setup=setup,
        progress=progress,
        tested=f"{library.title(settings.model)} on {library.title(settings.data)}",
        headline=summary.headline(progress, bool(setup.referee)),
        outcome=summary.state_sentence(control.status(store)) or "Still at work.",
        notes=summary.advice(store, progress, setup),
        reviews=reviews.tally(store.folder),
        filtered=selected if selected < progress.findings else None,
        confirmed_only=shown is real,
        charts=_charts(curve, setup),
        coverage=[
            (name, *summary.coverage_text(name, value, setup.cells), CriterionSettings.parse(name).summary())
            for name, value in progress.coverage.items()
        ],
        groups={by: weaknesses(store.findings, setup, shown, by, WEAKNESSES) for by in ("pair", "cause")},
        best=[_card(store, finding) for finding in _best(store, shown)],
        smooth=is_photograph(setup.image_shape),
        command=None if settings.in_memory else to_command(settings),
        toml=to_toml(settings),
    )


def _best(store: CampaignStore, selection: Selection) -> list[Finding]:
    """The closest to their seeds, taking each class pair's first before any pair's second."""
    ranks: dict[tuple[int, int], int] = {}
    ranked = []
    for finding in store.findings.select(replace(selection, order="closest"), limit=10 * BEST):
        pair = finding.label, finding.prediction
        ranks[pair] = ranks.get(pair, 0) + 1
        ranked.append((ranks[pair], finding))
    return [finding for _, finding in sorted(ranked, key=lambda each: each[0])[:BEST]]


def _card(store: CampaignStore, finding: Finding) -> dict[str, Any]:
    pictures = {"Result": finding.image}
    if finding.seed_id >= 0:
        seed = store.seed(finding.seed_id).image
        difference, gain = amplified_difference(finding.image, seed)
        pictures = {"Seed": seed, **pictures, f"Difference ×{gain}": difference}
    return {"finding": finding, "pictures": pictures, "lineage": lineage_text(finding.lineage)}


def _charts(curve: Sequence[Progress], setup: Setup) -> list[dict[str, Any]]:
    if not curve or not curve[-1].inputs:
        return []

    def line(name: str, hue: str, values: list[float], top: float) -> _Line:
        spots = (
            (point.inputs / curve[-1].inputs * _WIDTH, (1 - value / top) * _HEIGHT)
            for point, value in zip(curve, values, strict=True)
        )
        return _Line(name, hue, " ".join(f"{x:.1f},{y:.1f}" for x, y in spots))

    most = max(1, curve[-1].findings)
    shares = [line(name, colour(name), [point.coverage[name] for point in curve], 1) for name in setup.cells]
    found = [line("findings", "#8C93A8", [point.findings for point in curve], most)]
    found += [line("confirmed by the referee", "#6A62F2", [point.confirmed for point in curve], most)] * bool(
        setup.referee
    )
    return [
        {"title": "Coverage", "top": "100%", "lines": shares},
        {"title": "Findings", "top": f"{most:,}", "lines": found},
    ]
