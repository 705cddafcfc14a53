"""The top of Live: what the campaign is doing, what holds it back, and its headline numbers."""

from collections.abc import Sequence

import streamlit as st

from fuzzlens import library
from fuzzlens.presentation import sentences, summary
from fuzzlens.presentation.advice import advice
from fuzzlens.records import Progress, Setup
from fuzzlens.runs import CampaignStore, control
from pages.components import numbers
from pages.components.messages import as_text, notes
from pages.components.numbers import Stat
from pages.components.status import state_line


def progress_and_advice(store: CampaignStore, status: control.Status, setup: Setup | None) -> None:
    progress = store.progress()
    settings = store.settings
    if status.state.active and not status.reason:
        spent = summary.share_spent(settings, progress)
        activity = f"Fuzzing {library.title(settings.model)} with {settings.strategy.title}"
        st.progress(float(spent), as_text(f"{activity}: {spent:.0%} of the budget spent."))
    else:
        state_line(status, sentences.outcome_sentence(status, progress, setup))
    if setup:
        notes(advice(store, progress, setup))


def search_stats(store: CampaignStore, curve: Sequence[Progress], setup: Setup) -> None:
    progress = store.progress()
    inputs = Stat(
        label="Inputs",
        value=f"{progress.inputs:,}",
        note=f"{progress.invalid / max(1, progress.inputs):.0%} invalid, {progress.passes:,} passes",
        help="Images tried. Invalid ones broke the constraint.",
    )
    speed = Stat(
        label="Recent speed",
        value=f"{summary.recent_speed(curve):,.0f}",
        note="inputs a second",
        help="Over the last 3 seconds.",
    )
    last_gain = Stat(
        label="Last gain",
        value=f"{progress.seconds - progress.last_gain_seconds:,.1f} s ago",
        note=f"in {store.settings.guide.spelling}",
        help="Search time since the guiding criterion last rose.",
    )
    device = Stat(
        label="Device",
        value=setup.device.upper(),
        note=f"batches of {progress.batch_size:,}",
        help="Where the model runs.",
    )
    reach = _seeds_broken(progress, setup) if setup.seeds else _error_rate(progress)
    numbers.stats([_findings(progress, setup), reach, inputs, speed, last_gain, device])


def _findings(progress: Progress, setup: Setup) -> Stat:
    failures = f"from {progress.failures:,} failures"
    if setup.referee:
        return Stat(
            label="Confirmed findings",
            value=f"{progress.confirmed:,}",
            note=f"of {progress.findings:,}, {failures}",
            help="A finding is a failure that repeats no earlier one. It is confirmed if the referee, "
            "a second model, is sure that the image still shows its label.",
            lead=True,
        )
    return Stat(
        label="Findings, unchecked",
        value=f"{progress.findings:,}",
        note=f"{progress.confirmed:,} confirmed by you" if progress.confirmed else failures,
        help="With no referee, nothing checks that a failure still shows its label.",
        lead=True,
    )


def _seeds_broken(progress: Progress, setup: Setup) -> Stat:
    return Stat(
        label="Seeds broken",
        value=f"{progress.seeds_broken:,}",
        note=f"of {setup.seeds:,} seeds",
        help="Seeds with a confirmed finding." if setup.referee else "Seeds with a finding.",
    )


def _error_rate(progress: Progress) -> Stat:
    return Stat(
        label="Errors",
        value=f"{progress.failures / max(1, progress.inputs):.0%}",
        note="of the generated images",
        help="Inputs that failed.",
    )


def coverage_stats(store: CampaignStore, progress: Progress, setup: Setup) -> None:
    """A tile for each criterion, for a run that only measured."""
    tiles = []
    for criterion in store.settings.tracked:
        spelling = criterion.spelling
        value, count = sentences.coverage_text(spelling, progress.coverage[spelling], setup.cells)
        tiles.append(Stat(label=spelling, value=value, note=count, help=criterion.summary()))
    numbers.stats(tiles)
