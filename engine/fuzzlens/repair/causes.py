"""What broke the model, as mutators with the strengths that did it. It does not import torch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzlens.campaign.measuring.record import main_weaknesses
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import RunError
from fuzzlens.messages import Fix
from fuzzlens.records import Mutation
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.repair.sources import Source, has_mutators, usable_findings
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.settings.conditions import graded_mutator
from fuzzlens.settings.ladders import MAX_SEVERITY
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import Range
from fuzzlens.settings.transforms import WarpSettings
from fuzzlens.text import plural

_MILDEST_SEVERITY = 1
_DIRECTIONS = np.linspace(0, 1, 8, endpoint=False)
_KEPT_PERCENTILES = (5, 95)  # of the findings' strengths, so that one odd finding does not set a range


@dataclass(frozen=True)
class Cause:
    """One mutator that a repair trains on.

    Attributes:
        spelling: the mutator with the ranges that are drawn from, as on the command line.
        reason: why it was chosen, in a few words.
        is_graded: whether it is judged at the repair's severity, as in a scorecard, and not on draws from its ranges.
        is_attack: whether it follows the model's gradient.
    """

    name: str
    title: str
    spelling: str
    reason: str
    is_graded: bool
    is_attack: bool = False


def find_causes(stores: Sequence[Source], settings: RepairSettings) -> list[Cause]:
    """The conditions that the settings name, or else the worst of each scorecard and of all campaigns together."""
    fill = fill_of(stores[0])
    if settings.conditions:
        return [_graded(name, settings.severity, fill, "chosen by name") for name in settings.conditions]
    causes = []
    for store in stores:
        store.require_components()
        if isinstance(store, ScorecardStore):
            causes += _worst_conditions(store, settings)
    campaigns = [store for store in stores if isinstance(store, CampaignStore)]
    if campaigns:
        causes += _most_harmful_mutators(campaigns, settings)
    first_by_name: dict[str, Cause] = {}
    for cause in causes:
        first_by_name.setdefault(cause.name, cause)
    return list(first_by_name.values())


def fill_of(store: Source) -> str:
    """What the run showed behind a warp."""
    setup = store.setup()
    assert setup is not None  # it has results
    return setup.fill


def _worst_conditions(store: ScorecardStore, settings: RepairSettings) -> list[Cause]:
    results = ScorecardResults.require(store)
    cells = [results.cell(name, settings.severity) for name in results.rows]
    harmful = [cell for cell in cells if cell.accuracy.value < cell.clean.value]
    # A condition that was set aside is clearly milder, however low a cell on its few images happens to be.
    harmful.sort(key=lambda cell: (cell.images < results.images, cell.accuracy.value))
    if not harmful:
        raise RunError(
            f"In scorecard {store.id}, no condition lowers the accuracy at severity {settings.severity}, so there is "
            "nothing to repair.",
            Fix("try a higher severity", "severity"),
            Fix("a scorecard with more images"),
        )
    causes = []
    for cell in harmful[: settings.worst]:
        fall = f"from {cell.clean.value:.0%} to {cell.accuracy.value:.0%}"
        reason = f"accuracy fell {fall} at severity {settings.severity}"
        causes.append(_graded(cell.condition.name, settings.severity, results.setup.fill, reason))
    return causes


def _graded(name: str, severity: int, fill: str, reason: str) -> Cause:
    """A condition up to one step beyond `severity`, since a model learns least at the end of a range."""
    member = graded_mutator(name)
    highest = min(severity + 1, MAX_SEVERITY)
    values: dict[str, Any] = {"severity": Range(_MILDEST_SEVERITY, highest)} if member.has_severity() else {}
    if issubclass(member, WarpSettings):
        # A warp has no severity of its own, so each parameter ranges over what it reaches in any direction.
        reached = member.parameters_at(np.full(len(_DIRECTIONS), float(highest)), _DIRECTIONS)
        values = {key: Range(round(ends.min(), 3), round(ends.max(), 3)) for key, ends in reached.items()}
        values["fill"] = fill
    return Cause(name, member.title, member.build(values).full_spelling, reason, is_graded=True)


def _most_harmful_mutators(stores: Sequence[CampaignStore], settings: RepairSettings) -> list[Cause]:
    """The mutators of the main weaknesses or, if none have been measured, those that the most weaknesses need."""
    mutators: dict[str, MutatorSettings] = {}
    links: dict[str, list[Mutation]] = defaultdict(list)
    weaknesses: dict[str, set[tuple[tuple[str, ...], int, int]]] = defaultdict(set)
    for store in stores:
        mutators = _mutators_of(store) | mutators
        for finding in store.findings.select(usable_findings(unchecked=settings.unchecked)):
            for link in finding.needed_links:
                links[link.mutator].append(link)
                weaknesses[link.mutator].add((finding.needs, finding.label, finding.prediction))

    main = [weakness for store in stores for weakness in main_weaknesses(store)]
    harms: dict[str, list[float]] = defaultdict(list)
    for weakness in main:
        for name in weakness.needs:
            harms[name].append(weakness.harm)
    by_count = sorted(links, key=lambda name: (len(weaknesses[name]), len(links[name])), reverse=True)
    ranked = sorted(harms, key=lambda name: sum(harms[name]), reverse=True) if main else by_count
    causes = []
    for name in ranked[: settings.worst]:
        # A main weakness holds at a strength that the search's mildest findings seldom reach.
        mutator = mutators[name] if main else _narrowed(mutators[name], [link.parameters for link in links[name]])
        needing = plural(len(harms[name]), "main weakness") if main else plural(len(weaknesses[name]), "weakness")
        reason = f"it is needed by {needing}"
        is_attack = mutator.is_attack()
        causes.append(Cause(name, mutator.title, mutator.full_spelling, reason, is_graded=False, is_attack=is_attack))
    return causes


def _mutators_of(store: CampaignStore) -> dict[str, MutatorSettings]:
    """The mutators that a campaign's lineages can name."""
    strategy = store.settings.strategy
    if not has_mutators(store):
        raise RunError(
            f"The findings of run {store.id} were made by {strategy.title}, and not by mutators that could be drawn "
            "afresh.",
            Fix("train on the findings themselves", "method", "findings"),
            Fix("name conditions", "conditions"),
        )
    if not strategy.mutates:
        radius_and_steps = {key: getattr(strategy, key) for key in ("eps", "step", "steps")}
        return {"pgd": MutatorSettings.parse({"name": "pgd", **radius_and_steps})}
    return {mutator.name: mutator.with_default_fill(fill_of(store)) for mutator in store.settings.mutators}


def _narrowed(mutator: MutatorSettings, parameters: Sequence[Mapping[str, float]]) -> MutatorSettings:
    """The mutator with each drawn parameter limited to the values at which it broke the model."""
    values = dict(mutator)
    for key in mutator.drawn_parameters():
        seen = np.array([named[key] for named in parameters])
        if isinstance(values[key], Range):
            low = np.percentile(seen, _KEPT_PERCENTILES[0], method="lower")
            high = np.percentile(seen, _KEPT_PERCENTILES[1], method="higher")
            values[key] = Range(float(low), float(high))
        else:
            values[key] = np.unique(seen).tolist()
    return type(mutator).build(values)
