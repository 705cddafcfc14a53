"""A run in numbers and in plain sentences, the same for the command line and the pages."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fuzzlens.records import MUTATOR_TOTALS, Progress, RunState, Setup
from fuzzlens.runs import control
from fuzzlens.runs.campaigns import CampaignStore
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.criteria import CriterionSettings, NbcSettings
from fuzzlens.text import plural

STALL_INPUTS = 10_000
_TOTALS = ("inputs", "passes", "seconds", "failures", "findings", "confirmed", "coverage", "invalid", "seeds_broken")


def summarise(store: CampaignStore) -> dict[str, Any]:
    """The object that `--json` prints."""
    status, progress, setup = control.status(store), store.progress(), store.setup()
    return {
        "run": store.id,
        "kind": store.kind,
        "state": status.state.value,
        **{name: getattr(progress, name) for name in (*_TOTALS, "referee_passes", "non_finite", "batch_size")},
        "seeds": setup.seeds if setup else 0,
        "wrong_seeds": setup.wrong_seeds if setup else 0,
        "neurons": setup.neurons if setup else 0,
        "device": setup.device if setup else store.settings.device,
        "name": store.settings.title,
        "model": store.settings.model,
        "strategy": store.settings.strategy.name,
        "reason": status.reason,
    }


def headline(progress: Progress, refereed: bool) -> str:
    if refereed:
        return plural(progress.confirmed, "confirmed finding")
    if progress.confirmed:
        return f"{plural(progress.findings, 'finding')}, {progress.confirmed:,} confirmed by you"
    return f"{plural(progress.findings, 'finding')}, unchecked"


def coverage_text(spelling: str, value: float, cells: Mapping[str, int]) -> tuple[str, str]:
    """A criterion's value and its count: `43.2%` and `102 of 236 neurons`. A count is never a percentage."""
    criterion = CriterionSettings.parse(spelling)
    unit = "neurons" if isinstance(criterion, NbcSettings) and criterion.corners == "both" else criterion.unit
    if spelling not in cells:
        return (f"{value:,.0f}" if value == int(value) else f"{value:,.4g}"), unit
    return f"{value:.1%}", f"{round(value * cells[spelling]):,} of {cells[spelling]:,} {unit}"


def share_spent(settings: CampaignSettings, progress: Progress) -> float:
    """How near the nearest limit of the budget is, from 0 to 1."""
    spent = {**vars(progress), "coverage": progress.coverage.get(settings.guide.spelling, 0)}
    return min(1, max(spent[name] / limit if limit else 1 for name, limit in settings.budget if limit is not None))


def recent_speed(curve: Sequence[Progress], seconds: float = 3) -> float:
    """Inputs a second over the last few seconds of search."""
    start = next((point for point in reversed(curve) if point.seconds <= curve[-1].seconds - seconds), curve[0])
    elapsed = curve[-1].seconds - start.seconds
    return (curve[-1].inputs - start.inputs) / elapsed if elapsed else 0


def mutator_yields(store: CampaignStore) -> list[dict[str, Any]]:
    """A row per mutator. An input or finding is credited to the last mutator of its lineage."""
    state, setup = store.state("tally", "pairs"), store.setup()
    if not state or setup is None:
        return []
    mutators = setup.operators
    columns = {name: state[f"tally/mutators/{name}"] for name in MUTATOR_TOTALS}
    columns["findings"] = np.bincount(state["pairs/mutator"], minlength=len(mutators))
    columns["confirmed"] = np.bincount(state["pairs/mutator"][state["pairs/confirmed"]], minlength=len(mutators))
    return [
        {"mutator": mutator, **{name: int(column[row]) for name, column in columns.items()}}
        for row, mutator in enumerate(mutators)
    ]


def seed_efforts(store: CampaignStore) -> list[dict[str, Any]]:
    """A row per usable seed: its tries, and the smallest logit margin they reached (negative: it failed)."""
    state = store.state("tally")
    if not state:
        return []
    seeds = (seed for seed in store.seeds() if seed.prediction == seed.label)
    tries, margins = state["tally/seeds/tries"].tolist(), state["tally/seeds/margin"].tolist()
    return [
        {"seed_id": seed.id, "label": seed.label, "tries": tried, "closest_margin": margin if margin < np.inf else None}
        for seed, tried, margin in zip(seeds, tries, margins, strict=True)
    ]


def outcome_sentence(status: control.Status, progress: Progress, setup: Setup | None) -> str:
    """What became of a run that is not active."""
    found = ""
    if setup and progress.inputs:
        found = f" {headline(progress, bool(setup.referee))} from {plural(progress.inputs, 'input')}"
        found += f"; {progress.seeds_broken:,} of {plural(setup.seeds, 'seed')} broke." if setup.seeds else "."
    return state_sentence(status) + found


def state_sentence(status: control.Status) -> str:
    opening = {
        RunState.FINISHED: status.reason,
        RunState.PAUSED: f"Paused. Resume carries on from exactly here. {status.reason}".strip(),
        RunState.STOPPED: f"Stopped. What it found is kept. {status.reason}".strip(),
        RunState.INTERRUPTED: "The worker ended unexpectedly. Nothing shown here is lost, and Resume carries on.",
        RunState.FAILED: f"The run failed: {status.reason.rstrip('.')}.",
    }
    return opening.get(status.state, "")


def advice(store: CampaignStore, progress: Progress, setup: Setup) -> list[str]:
    """Why a run is not getting anywhere, and what to try."""
    notes = list(setup.warnings)
    if progress.non_finite:
        notes.append(
            f"The model gave NaN or infinity on {plural(progress.non_finite, 'input')}. These failures have no wrong "
            "class, so they are counted apart from the findings; the Live page shows the first."
        )
    if 0 < progress.batch_size < setup.batch_size:
        notes.append(f"Memory ran out, so batches were cut from {setup.batch_size:,} to {progress.batch_size:,}.")
    if progress.inputs >= 500 and progress.invalid > progress.inputs / 2:
        notes.append(
            f"{progress.invalid / progress.inputs:.0%} of the inputs break the constraint and count for nothing. "
            "Narrow the mutators' ranges, or loosen the constraint."
        )
    if not setup.seeds:
        return notes + _generator_advice(progress, setup)
    if (idle := progress.inputs - progress.last_gain_inputs) >= STALL_INPUTS:
        dead = f" ({plural(len(setup.dead), 'dead neuron')} may hold it down)" if setup.dead else ""
        notes.append(
            f"The search has stalled: {store.settings.guide.spelling} has not risen for {idle:,} inputs{dead}. "
            "Try a finer guide such as kmnc:1000, more seeds, or other mutators."
        )
    if progress.inputs >= STALL_INPUTS / 2 and not progress.failures:
        closest = store.state("tally")["tally/seeds/margin"].min()
        nearest = f" At its closest, the right class still led by {closest:.2g} logits." if closest < np.inf else ""
        notes.append(f"No failure in {progress.inputs:,} inputs.{nearest} Widen the mutators' ranges, or add PGD.")
    return notes


def _generator_advice(progress: Progress, setup: Setup) -> list[str]:
    notes = []
    if progress.failures >= 200 and progress.findings < progress.failures / 4:
        notes.append(
            f"The generator repeats itself: {progress.failures:,} failures are only "
            f"{plural(progress.findings, 'image')} and their near-duplicates. It may have collapsed; see its quality "
            "on the Generator page."
        )
    if setup.referee and progress.findings >= 50 and progress.confirmed < progress.findings / 4:
        notes.append(
            "The referee doubts most findings, so the generator may not be drawing the class asked for. "
            "See its quality on the Generator page."
        )
    if progress.inputs >= STALL_INPUTS / 2 and not progress.failures:
        notes.append(
            f"No failure in {progress.inputs:,} inputs. Steer a generator towards this model, with a larger λ1."
        )
    return notes


def wrong_seeds_sentence(setup: Setup) -> str:
    verb = "was" if setup.wrong_seeds == 1 else "were"
    return f"{plural(setup.wrong_seeds, 'seed')} {verb} already misclassified, and set aside."
