"""A campaign in numbers, what is doubtful about it, and what to try if it is not getting anywhere."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fuzzlens.campaign import reviews
from fuzzlens.campaign.measuring.record import main_weaknesses
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.verdicts import Aftermath
from fuzzlens.campaign.weaknesses import discoveries, untested_classes
from fuzzlens.messages import Fix, Message
from fuzzlens.records import Progress, Setup
from fuzzlens.runs import control
from fuzzlens.runs.api import identity
from fuzzlens.text import plural
from fuzzlens.views import account

STALL_INPUTS = 10_000  # with no gain in coverage for this long, the search has stalled
# How much must have happened before each piece of advice is more than a guess.
_INPUTS_TO_EXPECT_A_FAILURE = 5000
_INPUTS_TO_JUDGE_THE_CONSTRAINT = 500
_FAILURES_TO_JUDGE_VARIETY = 200
_FINDINGS_TO_JUDGE_LABELS = 50


def summarise(store: CampaignStore) -> dict[str, Any]:
    """The object that `--json` prints."""
    progress = store.progress()
    setup = store.setup()
    settings = store.settings
    counts = store.counts()
    weaknesses = discoveries(store)
    return {
        **identity(store),
        "inputs": progress.inputs,
        "passes": progress.passes,
        "seconds": progress.seconds,
        "failures": progress.failures,
        "main_weaknesses": [weakness.summary() for weakness in main_weaknesses(store)],
        "untested": sorted(untested_classes(store, setup)) if setup else [],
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


def warnings(store: CampaignStore) -> list[str]:
    """A sentence on each thing that makes a campaign's results doubtful, from its set-up and from its progress."""
    setup = store.setup()
    if setup is None:
        return store.setup_warnings()
    return _warnings(store, store.progress(), setup)


def advice(store: CampaignStore, progress: Progress, setup: Setup) -> list[str]:
    """The campaign's warnings, and then what to try if its search is not getting anywhere."""
    notes = _warnings(store, progress, setup)
    if setup.seeds:
        return notes + _search_advice(store, progress, setup)
    if _is_overdue_for_a_failure(progress):
        notes.append(
            Message(
                f"No failure in {progress.inputs:,} inputs.",
                Fix("refine the images for more steps", "strategy", "fuzzgan:refine=40"),
                Fix("steer a generator towards this model, with a larger λ1"),
            )
        )
    return notes


def _warnings(store: CampaignStore, progress: Progress, setup: Setup) -> list[str]:
    notes = [*setup.warnings, *_input_advice(progress, setup), *_judging_advice(store, setup)]
    if not setup.seeds:
        notes += _generator_advice(store, progress, setup)
    return notes


def _judging_advice(store: CampaignStore, setup: Setup) -> list[str]:
    notes: list[str] = []
    aftermath = Aftermath.of(store)
    if aftermath and aftermath.problem:
        notes.append(Message("The findings could not be judged.", aftermath.problem))
    if not setup.judged_later:
        return notes
    state = control.status(store).state
    waiting = 0 if state.active else store.counts().waiting
    if waiting:
        remedy = "Resume the run" if state.resumable else f"Judge the run (fuzzlens judge {store.id})"
        notes.append(f"The referee has yet to judge {plural(waiting, 'finding')}. {remedy} to have them counted.")
    return notes


def _input_advice(progress: Progress, setup: Setup) -> list[str]:
    notes = []
    if progress.non_finite:
        notes.append(
            f"The model gave NaN or infinity on {plural(progress.non_finite, 'input')}. These failures have no wrong "
            "class, so they are counted apart from the findings; the Live page shows the first."
        )
    if 0 < progress.batch_size < setup.batch_size:
        notes.append(f"Memory ran out, so batches were cut from {setup.batch_size:,} to {progress.batch_size:,}.")
    is_all_invalid = 0 < progress.searched_inputs == progress.invalid
    is_mostly_invalid = progress.inputs >= _INPUTS_TO_JUDGE_THE_CONSTRAINT and progress.invalid > progress.inputs / 2
    if is_all_invalid or is_mostly_invalid:
        notes.append(
            f"{progress.invalid / progress.inputs:.0%} of the inputs break the constraint and count for nothing. "
            "Narrow the mutators' ranges, or loosen the constraint."
        )
    return notes


def _search_advice(store: CampaignStore, progress: Progress, setup: Setup) -> list[str]:
    notes = []
    inputs_since_gain = progress.inputs - progress.last_gain_inputs
    is_guide_measured = store.settings.guide.spelling in progress.coverage
    if is_guide_measured and inputs_since_gain >= STALL_INPUTS:
        stall = f"{store.settings.guide.spelling} has not risen for {inputs_since_gain:,} inputs"
        if setup.dead:
            stall += f" ({plural(len(setup.dead), 'dead neuron')} may hold it down)"
        notes.append(
            f"The search has stalled: {stall}. Try a finer guide such as kmnc:1000, more seeds, or other mutators."
        )
    if _is_overdue_for_a_failure(progress):
        note = f"No failure in {progress.inputs:,} inputs."
        closest_margin = store.state("tally")["tally/seeds/margin"].min()
        if closest_margin < math.inf:
            note += f" At its closest, the right class still led by {closest_margin:.2g} logits."
        notes.append(f"{note} Widen the mutators' ranges, or add PGD.")
    return notes


def _generator_advice(store: CampaignStore, progress: Progress, setup: Setup) -> list[str]:
    notes = []
    if progress.failures >= _FAILURES_TO_JUDGE_VARIETY and progress.findings < progress.failures / 4:
        notes.append(
            f"The generator repeats itself: {progress.failures:,} failures are only "
            f"{plural(progress.findings, 'image')} and their near-duplicates. It may have collapsed; see its quality "
            "on the Generator page."
        )
    counts = store.counts()
    judged = counts.confirmed + counts.doubtful
    if setup.referee and judged >= _FINDINGS_TO_JUDGE_LABELS and counts.confirmed < judged / 4:
        notes.append(
            "The referee doubts most findings, so the generator may not be drawing the class asked for. "
            "See its quality on the Generator page."
        )
    return notes


def _is_overdue_for_a_failure(progress: Progress) -> bool:
    return progress.inputs >= _INPUTS_TO_EXPECT_A_FAILURE and progress.failures == 0
