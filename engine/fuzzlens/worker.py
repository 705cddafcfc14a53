"""Working on a queued run: `python -m fuzzlens.worker RUN`, or in the caller's own process."""

import sys
import time
from typing import TYPE_CHECKING

from fuzzlens.records import State
from fuzzlens.runs import RunStore, control, open_store

if TYPE_CHECKING:
    from fuzzlens.campaign.loop import Campaign
    from fuzzlens.campaign.runner import Watch
    from fuzzlens.campaign.subject import Report


def work(store: RunStore, campaign: "Campaign | None" = None, watch: "Watch | None" = None) -> None:
    """Run until the run ends or is paused. Without a `campaign`, builds it from the store."""
    with control.claim(store), control.slot(store):
        report = _report_to(store)
        report("Loading the model", 0)
        from fuzzlens.campaign import runner  # only now: a queued worker should not hold torch in memory

        runner.drive(store, campaign or runner.prepare(store, None, report), watch)


def _report_to(store: RunStore) -> "Report":
    due = 0.0

    def report(activity: str, share: float) -> None:
        nonlocal due
        control.raise_if_withdrawn(store)
        if time.monotonic() >= due:
            store.mark(State.RUNNING, activity, share=share)
            due = time.monotonic() + 0.3

    return report


if __name__ == "__main__":
    work(open_store(sys.argv[1]))
