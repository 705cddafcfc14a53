"""The top of Live: what the campaign is doing, and its headline numbers."""

from collections.abc import Sequence

import streamlit as st

from fuzzlens import library
from fuzzlens.campaign import sentences
from fuzzlens.campaign.measuring.record import main_weaknesses
from fuzzlens.campaign.results import recent_speed, share_spent
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import Discovery
from fuzzlens.records import Progress, Setup
from fuzzlens.runs import control
from fuzzlens.views.view import Stat
from pages.components import numbers
from pages.components.messages import as_text
from pages.components.status import state_line


def progress_line(store: CampaignStore, status: control.Status, setup: Setup | None, weaknesses: int) -> None:
    progress = store.progress()
    settings = store.settings
    if status.state.active and not status.reason:
        spent = share_spent(settings, progress)
        activity = f"Fuzzing {library.model_title(settings.model, settings.weights)} with {settings.strategy.title}"
        st.progress(float(spent), as_text(f"{activity}: {spent:.0%} of the budget spent."))
    else:
        leading_count = 0 if main_weaknesses(store) else weaknesses
        state_line(status, sentences.outcome_sentence(status, progress, setup, leading_count))


def search_stats(
    store: CampaignStore, curve: Sequence[Progress], setup: Setup, weaknesses: Sequence[Discovery]
) -> None:
    progress = store.progress()
    inputs = Stat(
        label="inputs",
        value=f"{progress.inputs:,}",
        note=f"{recent_speed(curve):,.0f} a second on {setup.device.upper()}",
        help=f"Images tried, in {progress.passes:,} passes of the model and batches of {progress.batch_size:,}. "
        f"{progress.invalid / max(1, progress.inputs):.0%} broke the constraint.",
    )
    last_gain = Stat(
        label="since a gain",
        value=f"{progress.seconds - progress.last_gain_seconds:,.1f} s",
        note=f"in {store.settings.guide.spelling}",
        help="Search time since the guiding criterion last rose.",
    )
    reach = _seeds_broken(progress, setup) if setup.seeds else _error_rate(progress)
    gains = [last_gain] if store.settings.guide.spelling in progress.coverage else []
    numbers.stats([_weaknesses(store, weaknesses, setup), _findings(store, progress, setup), reach, inputs, *gains])


def _weaknesses(store: CampaignStore, weaknesses: Sequence[Discovery], setup: Setup) -> Stat:
    if main := main_weaknesses(store):
        hint = "These held on images that the search had not used. They are below the curves."
        return Stat("main weaknesses", f"{len(main)}", note=f"of {len(weaknesses):,} seen", help=hint, lead=True)
    classes = len({weakness.label for weakness in weaknesses})
    return Stat(
        label="weaknesses",
        value=f"{len(weaknesses):,}",
        note=f"in {classes:,} {'class' if classes == 1 else 'classes'}{'' if setup.referee else ', unchecked'}",
        help="A weakness is a true class, a wrong class and the change that turns one into the other. "
        f"A thousand findings of the same kind are one weakness. {sentences.NOT_A_RATE}",
        lead=True,
    )


def _findings(store: CampaignStore, progress: Progress, setup: Setup) -> Stat:
    failures = f"from {progress.failures:,} failures"
    if setup.referee:
        waiting = store.counts().waiting
        return Stat(
            label="confirmed findings",
            value=f"{progress.confirmed:,}",
            note=f"of {progress.findings:,}; {waiting:,} waiting" if waiting else f"of {progress.findings:,} found",
            help="A finding is a failure that repeats no earlier one. It is confirmed if the referee, "
            "a second model, is sure that the image still shows its label.",
        )
    return Stat(
        label="findings, unchecked",
        value=f"{progress.findings:,}",
        note=f"{progress.confirmed:,} confirmed by you" if progress.confirmed else failures,
        help="With no referee, nothing checks that a failure still shows its label.",
    )


def _seeds_broken(progress: Progress, setup: Setup) -> Stat:
    return Stat(
        label="seeds broken",
        value=f"{progress.seeds_broken:,}",
        note=f"of {setup.seeds:,}",
        help=f"Seeds with a {'confirmed ' if setup.referee else ''}finding. {sentences.NOT_A_RATE}",
    )


def _error_rate(progress: Progress) -> Stat:
    return Stat(
        label="errors",
        value=f"{progress.failures / max(1, progress.inputs):.0%}",
        note="of the generated images",
        help="Inputs that failed.",
    )


def coverage_stats(store: CampaignStore, progress: Progress, setup: Setup) -> None:
    """A tile for each criterion, for a run that only measured."""
    tiles = []
    for criterion in store.settings.tracked:
        spelling = criterion.spelling
        if spelling not in progress.coverage:
            continue  # it needs neurons, and the model has none
        value, count = sentences.coverage_text(spelling, progress.coverage[spelling], setup.cells)
        tiles.append(Stat(label=spelling, value=value, note=count, help=criterion.summary()))
    numbers.stats(tiles)
