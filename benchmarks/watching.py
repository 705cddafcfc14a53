"""What an open Live page costs its campaign, and how often it moves: `python -m benchmarks.watching`.

The same campaign runs with the page open and closed in turn, for the half minute in which the page ticks fastest. A
shared machine's speed drifts by more than the page costs, so the processor time of the dashboard and the browser is
given too.
"""

import statistics
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks import scratch_home
from benchmarks.browser import VIEWPORT, dashboard, free_port, launch_chromium
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import create_run
from pages.campaign.live.results import EARLY_SECONDS

ROUNDS = 5
# Notes each moment at which the first chart's curves have grown.
_NOTE_MOVES = """() => {
  window.moves = [];
  let last;
  setInterval(() => {
    const end = document.querySelector(".fl-chart")?.data?.at(-1)?.x.at(-1);
    if (end && end !== last) moves.push(performance.now() / 1000);
    last = end;
  }, 50);
}"""


class Watched(NamedTuple):
    """The campaign's seconds for an input, the cores of the dashboard and the browser, and the waits between moves."""

    seconds: float
    other_cores: float
    waits: np.ndarray


def _seconds_of_other_processes() -> float:
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "fuzzlens.worker" not in process.cmdline():
                total += process.cpu_times().user + process.cpu_times().system
    return total


def measure(page: Page, url: str | None) -> Watched:
    """One campaign, watched at `url` or else not at all."""
    store = create_run(load_campaign("mnist-deephunter", {"seconds": EARLY_SECONDS}))
    control.launch(store)
    page.goto(f"{url}/live?run={store.id}" if url else "about:blank")
    page.evaluate(_NOTE_MOVES)
    while not store.last_step():
        time.sleep(0.2)
    used_before, began = _seconds_of_other_processes(), time.monotonic()
    time.sleep(EARLY_SECONDS - 1)
    cores = (_seconds_of_other_processes() - used_before) / (time.monotonic() - began)
    waits = np.diff(page.evaluate("moves"))
    control.wait_until_idle(store, 120)
    progress = store.progress()
    return Watched(progress.seconds / progress.inputs, cores, waits)


def report(title: str, figures: list[float]) -> None:
    print(f"{title}: {statistics.median(figures):.2f} ({min(figures):.2f}–{max(figures):.2f})", flush=True)


if __name__ == "__main__":
    variables = {"FUZZLENS_SPARE_WORKER": "0"}
    with scratch_home() as home, dashboard(home, free_port(), variables=variables) as url, sync_playwright() as driver:
        tab = launch_chromium(driver).new_page(viewport=VIEWPORT)  # type: ignore[arg-type]
        tab.goto(url, wait_until="networkidle")  # as someone does who starts a campaign there
        pairs = [(measure(tab, url), measure(tab, None)) for _ in range(ROUNDS)]
    report("A campaign's time with Live open, over closed", [shown.seconds / closed.seconds for shown, closed in pairs])
    report("Cores that the dashboard and the browser use", [shown.other_cores for shown, _ in pairs])
    report("Seconds between two moves of the curves", np.concatenate([shown.waits for shown, _ in pairs]).tolist())
    print(f"The machine's load was {psutil.getloadavg()[1]:.1f}, on {psutil.cpu_count()} cores.")
