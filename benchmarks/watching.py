"""What an open Live page costs its campaign: `python -m benchmarks.watching`.

One campaign runs while the page is opened and closed in turn. A shared machine's speed drifts by more than the page
costs, so each window of time is also compared with its own median step, which no tick has disturbed. That would miss a
steady load, so the processor time of the dashboard and the browser is given too.
"""

import statistics
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks import scratch_home
from benchmarks.browser import VIEWPORT, dashboard, free_port, launch_chromium
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.campaign.settings import Budget
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import create_run
from pages.campaign.live.results import EARLY_SECONDS, LATE_TICK_SECONDS

ROUNDS = 7
_LOADING_SECONDS = 3.5
_WINDOW_SECONDS = 2 * LATE_TICK_SECONDS


@dataclass(frozen=True)
class Window:
    """The campaign's mean and median seconds for a step, and the cores that the dashboard and the browser used."""

    mean: float
    median: float
    other_cores: float


def _seconds_of_other_processes() -> float:
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "fuzzlens.worker" not in process.cmdline():
                total += process.cpu_times().user + process.cpu_times().system
    return total


def measure(page: Page, address: str, store: CampaignStore) -> Window:
    page.goto(address)
    time.sleep(_LOADING_SECONDS)
    used_before = _seconds_of_other_processes()
    time.sleep(_WINDOW_SECONDS)
    used = _seconds_of_other_processes() - used_before
    end = store.progress().seconds
    points = [point for point in store.points() if point["seconds"] > end - _WINDOW_SECONDS]
    step_seconds = np.diff([point["seconds"] for point in points]) / np.diff([point["step"] for point in points])
    return Window(float(step_seconds.mean()), float(np.median(step_seconds)), used / _WINDOW_SECONDS)


def report(title: str, figures: list[float]) -> None:
    print(f"{title}: {statistics.median(figures):.2f} ({min(figures):.2f}–{max(figures):.2f})", flush=True)


def compare(page: Page, url: str, store: CampaignStore) -> None:
    while not store.last_step() or store.progress().seconds < EARLY_SECONDS:
        time.sleep(1)
    pairs = [(measure(page, f"{url}/live", store), measure(page, "about:blank", store)) for _ in range(ROUNDS)]
    report("A campaign's time with Live open, over closed", [shown.mean / closed.mean for shown, closed in pairs])
    without_drift = [(shown.mean / shown.median) / (closed.mean / closed.median) for shown, closed in pairs]
    report("The same, with each window against its own median step", without_drift)
    report("Cores that the dashboard and the browser use", [shown.other_cores for shown, _ in pairs])


if __name__ == "__main__":
    with scratch_home() as home, dashboard(home, free_port()) as address, sync_playwright() as playwright:
        tab = launch_chromium(playwright).new_page(viewport=VIEWPORT)  # type: ignore[arg-type]
        campaign = create_run(load_campaign("mnist-deephunter").model_copy(update={"budget": Budget(seconds=900)}))
        control.launch(campaign)
        try:
            compare(tab, address, campaign)
        finally:
            control.stop(campaign)
            control.wait_until_idle(campaign, 30)
