"""Driving a campaign against its store: commit often, obey pause and stop, resume from the last commit."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from fuzzlens.campaign.loop import Campaign
from fuzzlens.campaign.parts import Parts
from fuzzlens.campaign.subject import Report, Supplied, silent
from fuzzlens.errors import RunError
from fuzzlens.records import Progress, State
from fuzzlens.runs import RunStore, control

COMMIT_SECONDS = 0.4
Watch = Callable[[Progress], None]


def prepare(store: RunStore, supplied: Supplied | None, report: Report = silent) -> Campaign:
    """The stored run's campaign, as it stood at its last commit."""
    settings, setup = store.settings, store.setup()
    if setup is None:
        return Campaign(Parts.build(settings, supplied), report)
    torch.set_num_threads(setup.threads)  # sums are split by thread, so the count reaches the last bits
    parts = Parts.build(settings.model_copy(update={"device": setup.device, "batch_size": setup.batch_size}), supplied)
    _require_unchanged(store, parts, setup.hashes)
    campaign = Campaign(parts, report)
    if state := store.state():
        campaign.restore(store.progress(), state, store.journal())
    return campaign


def _require_unchanged(store: RunStore, parts: Parts, hashes: dict[str, str]) -> None:
    changed = [name for name, digest in hashes.items() if parts.hashes.get(name) != digest]
    # The same weights can sit in edited code, which shows in what the model says about the seeds.
    then, now = ([(seed.prediction, seed.confidence) for seed in seeds] for seeds in (store.seeds(), parts.drawn))
    if not changed and not np.allclose(then, now, atol=1e-3):
        changed = ["model"]
    if changed:
        raise RunError(f"The {changed[0]} has changed since run {store.id} began. Put it back, or start a new run.")


def drive(store: RunStore, campaign: Campaign, watch: Watch | None = None) -> None:
    """Step until the budget is spent or a pause or stop is asked for. The caller holds the run's claim.

    Ctrl-C ends the step, commits, pauses the run, and only then raises `KeyboardInterrupt`.
    """

    def commit(state: State, reason: str = "") -> None:
        store.commit(campaign.checkpoint(), state, reason)
        if watch:
            watch(campaign.progress)

    with _deferred_signals() as interrupted:
        if store.setup() is None:
            store.begin(campaign.setup, campaign.drawn)
        due = 0.0
        while (asked := State.PAUSED if interrupted.is_set() else control.requested(store)) is None:
            if time.monotonic() >= due:
                commit(State.RUNNING)
                due = time.monotonic() + COMMIT_SECONDS
            if reason := campaign.step():
                commit(State.FINISHED, reason)
                return
        commit(asked)
    if interrupted.is_set():
        raise KeyboardInterrupt


@contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    """Turns the first SIGINT or SIGTERM into an event. A second one raises, in case the model hangs."""
    interrupted = threading.Event()

    def note(number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if on_main_thread}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
