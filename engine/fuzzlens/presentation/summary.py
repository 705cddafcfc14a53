"""A campaign in numbers, the same for the command line and the pages."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fuzzlens.presentation import account
from fuzzlens.presentation.advice import warnings
from fuzzlens.records import Progress
from fuzzlens.runs import control, reviews, weakness_groups
from fuzzlens.runs.campaigns import CampaignStore
from fuzzlens.settings import CampaignSettings


def summarise(store: CampaignStore) -> dict[str, Any]:
    """The object that `--json` prints."""
    status = control.status(store)
    progress = store.progress()
    setup = store.setup()
    settings = store.settings
    counts = store.counts()
    weaknesses = weakness_groups.discoveries(store)
    return {
        "run": store.id,
        "kind": store.kind,
        "state": status.state.value,
        "inputs": progress.inputs,
        "passes": progress.passes,
        "seconds": progress.seconds,
        "failures": progress.failures,
        "weaknesses": len(weaknesses),
        "combined_weaknesses": sum(len(weakness.needs) > 1 for weakness in weaknesses),
        "findings": progress.findings,
        "confirmed": progress.confirmed,
        "waiting": counts.waiting,
        "unchecked": counts.unchecked,
        "rejected": reviews.tally(store.folder).not_real,
        "coverage": progress.coverage,
        "invalid": progress.invalid,
        "seeds_broken": progress.seeds_broken,
        "referee_passes": progress.referee_passes,
        "non_finite": progress.non_finite,
        "batch_size": progress.batch_size,
        "seeds": setup.seeds if setup else 0,
        "wrong_seeds": setup.wrong_seeds if setup else 0,
        "neurons": setup.neurons if setup else 0,
        "device": setup.device if setup else settings.device,
        "name": settings.title,
        "model": settings.model,
        "strategy": settings.strategy.name,
        "reason": status.reason,
        **account.to_json(store.tested(), warnings(store)),
    }


def share_spent(settings: CampaignSettings, progress: Progress) -> float:
    """How near the nearest limit of the budget is, from 0 to 1."""
    spent = {
        "inputs": progress.inputs,
        "passes": progress.passes,
        "seconds": progress.seconds,
        "coverage": progress.coverage.get(settings.guide.spelling, 0),
    }
    limits = {name: limit for name, limit in settings.budget if limit is not None}
    if 0 in limits.values():
        return 1
    nearest = max(spent[name] / limit for name, limit in limits.items())
    return min(1, nearest)


def recent_speed(curve: Sequence[Progress], seconds: float = 3) -> float:
    """Inputs a second over the last few seconds of search."""
    end = curve[-1]
    old_enough = [point for point in curve if point.seconds <= end.seconds - seconds]
    start = old_enough[-1] if old_enough else curve[0]
    elapsed = end.seconds - start.seconds
    if elapsed == 0:
        return 0
    return (end.inputs - start.inputs) / elapsed


def mutator_yields(store: CampaignStore) -> list[dict[str, Any]]:
    """A row per mutator. An input or finding is credited to the last mutator of its lineage."""
    return store.mutator_yields()


def seed_efforts(store: CampaignStore) -> list[dict[str, Any]]:
    """A row per usable seed: its tries, and the smallest logit margin they reached (negative: it failed)."""
    state = store.state("tally")
    if not state:
        return []
    usable_seeds = [seed for seed in store.seeds() if seed.prediction == seed.label]
    tries_by_seed = state["tally/seeds/tries"].tolist()
    margin_by_seed = state["tally/seeds/margin"].tolist()
    rows = []
    for seed, tries, margin in zip(usable_seeds, tries_by_seed, margin_by_seed, strict=True):
        closest_margin = margin if margin < np.inf else None  # it is infinite until the seed has a valid mutant
        rows.append({"seed_id": seed.id, "label": seed.label, "tries": tries, "closest_margin": closest_margin})
    return rows
