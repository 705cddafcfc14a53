"""Whether a campaign passes a user's limit on findings, as `--max-findings` asks."""

from fuzzlens.campaign.counts import Counts
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.sentences import headline
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.messages import Fix, Message
from fuzzlens.records import USELESS_REFEREE, Progress, Setup
from fuzzlens.text import plural


def gate_failure(store: CampaignStore, limit: int) -> str | None:
    """Why the campaign fails the gate, or None if it passes.

    The findings that count and the non-finite outputs must together be within `limit`. A campaign that could not
    have found anything fails too.
    """
    progress = store.progress()
    setup = store.setup()
    if setup is None or not progress.inputs:
        return "Nothing was tested, because the campaign tried no input. Give it a budget, or let it finish."
    counts = store.counts()
    if counts.counted + progress.non_finite > limit:
        found = headline(counts, counts.refereed)
        if progress.non_finite:
            found += f" and {plural(progress.non_finite, 'non-finite output')}"
        return f"{found}: more than the {limit:,} allowed."
    return _why_nothing_could_be_found(store, progress, setup) or _why_undecided(counts, progress, limit)


def _why_undecided(counts: Counts, progress: Progress, limit: int) -> str | None:
    """A finding with no verdict may be real, so a campaign does not pass by leaving it without one."""
    undecided = counts.waiting + counts.unchecked if counts.refereed else 0
    if counts.counted + progress.non_finite + undecided <= limit:
        return None
    advice = (
        "Finish judging them (fuzzlens judge)" if counts.waiting else "Choose a referee that can judge their classes"
    )
    return (
        f"{headline(counts, counts.refereed)} and {undecided:,} with no verdict: that may be more than the {limit:,} "
        f"allowed. {advice}, or review them yourself."
    )


def _why_nothing_could_be_found(store: CampaignStore, progress: Progress, setup: Setup) -> str | None:
    if progress.invalid == progress.inputs:
        return (
            "Nothing was tested, because every input broke the constraint. "
            "Narrow the mutators' ranges, or loosen the constraint."
        )
    if USELESS_REFEREE in setup.warnings:
        is_all_reviewed = progress.findings > 0 and store.findings.count(Selection(reviewed=False)) == 0
        if not is_all_reviewed:
            return Message(
                "Nothing was tested, because the referee does not recognise even the unchanged images, and so would "
                "confirm no failure.",
                Fix("choose a referee trained on this data"),
                Fix("none", "referee", "none"),
            )
    return None
