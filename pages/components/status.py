"""A run's state, controls and headline numbers."""

from collections.abc import Sequence

import streamlit as st

from fuzzlens.presentation import summary
from fuzzlens.records import Progress, RunState, Setup
from fuzzlens.runs import CampaignStore, Store, control
from pages.components import markup, runs
from pages.components.frame import as_text
from pages.components.markup import Stat

_BADGES = {
    RunState.QUEUED: "gray",
    RunState.RUNNING: "green",
    RunState.PAUSED: "orange",
    RunState.FINISHED: "blue",
    RunState.STOPPED: "gray",
    RunState.FAILED: "red",
    RunState.INTERRUPTED: "orange",
}


def rerun_if_changed(store: Store, drawn_as: RunState) -> control.Status:
    """For a ticking part of a page. If the run has changed state or gone, the whole page is drawn again."""
    if not store.folder.exists() or (now := control.status(store)).state != drawn_as:
        st.rerun()
    return now


def badge(state: RunState) -> None:
    st.markdown(f":{_BADGES[state]}-badge[{state.title()}]", width="stretch")


def state_line(status: control.Status, outcome: str) -> None:
    """What a worker is setting up, or else the `outcome` of a run that is not active."""
    if status.state.active:
        st.progress(status.share or 0.0, f"{status.reason or 'Starting'}…")
    else:
        show = {RunState.FAILED: st.error, RunState.FINISHED: st.success, RunState.INTERRUPTED: st.warning}
        show.get(status.state, st.info)(as_text(outcome))


def notes(texts: Sequence[str]) -> None:
    if texts:
        st.warning("  \n".join(map(as_text, texts)), icon=":material/lightbulb:")


def sentence(store: CampaignStore, status: control.Status, progress: Progress, setup: Setup | None) -> None:
    """What the campaign is doing or how it ended, then anything that is holding it back."""
    if status.state.active and not status.reason:
        spent = summary.share_spent(store.settings, progress)
        subject = f"{runs.short(store.settings.model)} with {store.settings.strategy.title}"
        st.progress(float(spent), as_text(f"Fuzzing {subject}: {spent:.0%} of the budget spent."))
    else:
        state_line(status, summary.outcome_sentence(status, progress, setup))
    notes(summary.advice(store, progress, setup) if setup else [])


def strip(store: CampaignStore, curve: Sequence[Progress], setup: Setup) -> None:
    now, guide = store.progress(), store.settings.guide.spelling
    found = (
        Stat(
            "Confirmed findings", f"{now.confirmed:,}", f"of {now.findings:,}, from {now.failures:,} failures",
            "A finding is a failure that repeats no earlier one. It is confirmed if the referee, "
            "a second model, is sure that the image still shows its label.", lead=True,
        )
        if setup.referee
        else Stat(
            "Findings, unchecked", f"{now.findings:,}",
            f"{now.confirmed:,} confirmed by you" if now.confirmed else f"from {now.failures:,} failures",
            "With no referee, nothing checks that a failure still shows its label.", lead=True,
        )
    )  # fmt: skip
    kind = "confirmed finding" if setup.referee else "finding"
    invalid = f"{now.invalid / max(1, now.inputs):.0%} invalid, {now.passes:,} passes"
    idle = f"{now.seconds - now.last_gain_seconds:,.1f} s ago"
    markup.stats(
        [
            found,
            Stat("Seeds broken", f"{now.seeds_broken:,}", f"of {setup.seeds:,} seeds", f"Seeds with a {kind}.")
            if setup.seeds
            else Stat(
                "Errors", f"{now.failures / max(1, now.inputs):.0%}", "of the generated images", "Inputs that failed."
            ),
            Stat("Inputs", f"{now.inputs:,}", invalid, "Images tried. Invalid ones broke the constraint."),
            Stat("Recent speed", f"{summary.recent_speed(curve):,.0f}", "inputs a second", "Over the last 3 seconds."),
            Stat("Last gain", idle, f"in {guide}", "Search time since the guiding criterion last rose."),
            Stat("Device", setup.device.upper(), f"batches of {now.batch_size:,}", "Where the model runs."),
        ]
    )
