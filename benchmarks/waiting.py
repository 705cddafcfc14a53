"""How long each feature keeps a user waiting, over the least that it could: `python -m benchmarks.waiting FOLDER`.

FOLDER holds photographs in folders named by ImageNet class. The least is what the model alone needs, in float32, for
the passes that the feature makes. A command also has to import PyTorch. A page is timed from the moment that a spare
worker gets the run until the page shows its result.
"""

import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from playwright.sync_api import Page, sync_playwright
from torch import Tensor, nn

import fuzzlens
from benchmarks import scratch_home, seconds
from benchmarks.browser import VIEWPORT, dashboard, free_port, launch_chromium
from fuzzlens.models import load_network
from fuzzlens.records import RunState
from fuzzlens.runs import control, launching
from fuzzlens.runs.catalogue import create_run, open_store
from fuzzlens.runs.kinds import kind_of
from fuzzlens.settings.run import RunSettings

_SPARE_WORKER_SECONDS = 5


@dataclass(frozen=True)
class Subject:
    """A model that no feature was tuned on, another of the same architecture, and how much work each is given."""

    model: str
    new_model: str
    data: str
    side: int
    imports: str
    images: int
    passes: int
    steps: int


def seconds_for_a_pass(subject: Subject) -> float:
    module = load_network(subject.model).module.eval().to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def in_batches_of(size: int) -> float:
        batch = torch.rand(size, 3, subject.side, subject.side).contiguous(memory_format=torch.channels_last)
        return min(seconds(partial(module, batch)) for _ in range(4)) / size

    return min(in_batches_of(max(1, pixels // subject.side**2)) for pixels in (2**16, 2**18, 2**19))


def counted(work: Callable[[], Any]) -> tuple[Any, float, int]:
    """The result of the work, its seconds, and its passes. A gradient doubles a pass, and training trebles it."""
    passes = 0
    convolve = nn.Conv2d.forward

    def count(layer: nn.Conv2d, images: Tensor) -> Tensor:
        nonlocal passes
        features = convolve(layer, images)
        if layer.in_channels == 3:
            passes += len(images) * (1 + features.requires_grad * (1 + layer.weight.requires_grad))
        return features

    with mock.patch.object(nn.Conv2d, "forward", count):
        start = time.perf_counter()
        result = work()
        return result, time.perf_counter() - start, passes


def features(subject: Subject, home: Path) -> Iterator[tuple[str, Callable[[], Any], list[str]]]:
    """Each feature's title and its call. One that stores no run also has the words of its command."""
    both = (subject.model, subject.data)
    flags = ["--model", subject.model, "--data", subject.data]
    fuzz = partial(fuzzlens.fuzz, *both, referee="none", passes=subject.passes, seeds=subject.passes // 20)
    fuzz = partial(fuzz, guide="nc:0.75", criteria=["tknc"])
    yield "Check", partial(fuzzlens.check, *both, referee="none"), ["check", *flags, "--referee", "none"]
    yield "Coverage", partial(fuzzlens.measure, *both, criteria="nc"), ["coverage", *flags, "--criterion", "nc"]
    yield "Audit", partial(fuzzlens.audit, *both, referee="none"), []
    yield "Scorecard", partial(fuzzlens.scorecard, *both, images=subject.images), []
    yield "Diff", partial(fuzzlens.diff, subject.model, subject.new_model, subject.data, images=subject.images), []
    yield "Survey", partial(fuzz, strategy="survey"), []
    yield "DeepHunter", partial(fuzz, strategy="deephunter"), []
    yield "DLFuzz", partial(fuzz, strategy="dlfuzz"), []
    campaign = fuzzlens.open_run("latest")
    suite = str(home / "findings.suite")
    campaign.export(suite)
    yield "Replay", partial(fuzzlens.replay, suite, subject.new_model), ["replay", suite, "--model", subject.new_model]
    repair = partial(fuzzlens.repair, campaign, subject.data, conditions="gaussian_noise", steps=subject.steps)
    yield "Repair", partial(repair, images=4 * subject.images, unchecked=True), []


def python(*words: str) -> float:
    return seconds(partial(subprocess.run, [sys.executable, *words], capture_output=True, check=True))


def on_its_page(page: Page, url: str, settings: RunSettings) -> float:
    page.goto(url)
    launching.keep_spare_worker()
    time.sleep(_SPARE_WORKER_SECONDS)
    start = time.perf_counter()
    store = create_run(settings)
    control.launch(store)
    page.goto(f"{url}/{kind_of(store).page}?run={store.id}")
    while (state := control.status(store).state).active:
        time.sleep(0.05)
    if state != RunState.FINISHED:
        raise RuntimeError(f"The run is {state}: {control.status(store).reason}")
    page.get_by_role("button", name="Pause").wait_for(state="detached")
    # A diff's page has no badge for its state, but offers an export once it is over.
    page.get_by_text("Finished", exact=True).or_(page.get_by_role("button", name="Export")).first.wait_for()
    return time.perf_counter() - start


def table(subject: Subject, page: Page, url: str, home: Path) -> None:
    importing = min(python("-c", f"import {subject.imports}") for _ in range(2))
    one_pass = seconds_for_a_pass(subject)
    print(f"{subject.model}: {1000 * one_pass:.2f} ms a pass, {importing:.1f} s to import")
    for title, call, words in features(subject, home):
        result, in_python, passes = counted(call)
        least = passes * one_pass
        waits = {"Python": (in_python, least)}
        settings = None if words else open_store(result.id).settings
        command = shlex.split(settings.command())[1:] if settings else words
        waits["command"] = (python("-m", "fuzzlens", *command), least + importing)
        if settings:
            waits["page"] = (on_its_page(page, url, settings), least)
        cells = [f"{route} {wait:.1f} s, {wait / floor:.1f}×" for route, (wait, floor) in waits.items()]
        print(title, f"{passes:,} passes", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    small = Subject("cifar10-cnn", "cifar10-cheat", "cifar10:test", 32, "torch", images=500, passes=50_000, steps=100)
    resnets = ("timm:resnet50.a1_in1k", "hf:microsoft/resnet-50")
    large = Subject(*resnets, sys.argv[1], 224, "timm", images=4, passes=400, steps=2)
    variables = {"FUZZLENS_SPARE_WORKER": "0"}
    with scratch_home() as home, dashboard(home, free_port(), variables=variables) as url, sync_playwright() as driver:
        tab = launch_chromium(driver).new_page(viewport=VIEWPORT)  # type: ignore[arg-type]
        for subject in (small, large):
            table(subject, tab, url, home)
