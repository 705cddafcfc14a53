"""The network view's figures: `python -m benchmarks.network culprits|models|pages|picture`.

`culprits` compares the named neurons with random ones. `models` opens the view on large models, which are downloaded,
each in a process of its own. `pages` times it in a browser, and `picture` draws it for the manual.
"""

import copy
import io
import os
import resource
import statistics
import subprocess
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch
from PIL import Image
from playwright.sync_api import Page, sync_playwright
from torch import Tensor, nn

import fuzzlens
from benchmarks import ROOT, scratch_home
from benchmarks.browser import VIEWPORT, dashboard, free_port, launch_chromium
from fuzzlens.campaign.api import Run
from fuzzlens.campaign.inspection.inspector import CPU, FindingInspector
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.inside.culprits import TracedPair
from fuzzlens.inside.tracing import pixels_of
from fuzzlens.models.forward import ForwardPass
from fuzzlens.teaching.attacks import attack
from fuzzlens.teaching.inside import lesson_scene
from fuzzlens.teaching.lesson_model import LessonModel

FINDINGS = 200
RANDOM_ORDERS = 5
PRESETS = ("mnist-survey", "mnist-deephunter", "mnist-dlfuzz", "mnist-attack", "cifar10-deephunter", "cifar10-attack")
RESNET = "timm:resnet18.a1_in1k"
LARGE_MODELS = (RESNET, "timm:vgg16.tv_in1k", "hf:google/vit-base-patch16-224")
TRIES = 9
# The time from the release of the pointer to the first frame after the picture has been drawn anew.
_STOPWATCH = """() => {
  const stage = () => [...document.querySelectorAll("[data-testid=stBidiComponentIsolated]")]
    .map((host) => host.shadowRoot?.querySelector(".stage")).find(Boolean);
  window.took = new Promise((resolve) => {
    document.addEventListener("pointerup", () => {
      const [start, before] = [performance.now(), stage()?.lastChild];
      const timer = setInterval(() => {
        if ((stage()?.lastChild ?? before) === before) return;
        clearInterval(timer);
        requestAnimationFrame(() => resolve((performance.now() - start) / 1000));
      }, 5);
    }, { once: true, capture: true });
  });
}"""


def _needed_at_random(pair: TracedPair, layer: int, rng: np.random.Generator) -> int:
    """How many of a layer's neurons, restored in a random order, first bring the label back."""
    order = rng.permutation(pair.model.layers[layer].width).tolist()
    counts = range(1, len(order) + 1)
    return next((count for count in counts if pair.is_mended_by(layer, order[:count])), len(order))


def _run_of(preset: str, passes: int) -> Run:
    settings = load_campaign(preset, {})
    return fuzzlens.fuzz(settings.model, settings.data, preset=preset, referee="none", passes=passes, device="cpu")


def culprits(preset: str) -> None:
    run = _run_of(preset, passes=15_000)
    inspector = FindingInspector(run.store)
    findings = list(run.store.findings.select())
    rng = np.random.default_rng(0)
    named = []
    at_random = []
    shares = []
    for row in rng.permutation(len(findings))[:FINDINGS]:
        pair = TracedPair(inspector.model, run.store.seed(findings[row].seed_id).image, findings[row].image)
        found = pair.culprits()
        if found is None:
            shares.append(np.inf)
            continue
        named.append(len(found.channels))
        at_random.append(statistics.median(_needed_at_random(pair, found.layer, rng) for _ in range(RANDOM_ORDERS)))
        shares.append(named[-1] / at_random[-1])
    print(
        f"{preset}, {len(shares)} findings, of which {len(shares) - len(named)} have no culprits: in the median "
        f"{statistics.median(named)} named, {statistics.median(at_random)} at random, a share of "
        f"{statistics.median(shares):.2f}",
        flush=True,
    )


def _largest_difference_from_hooks(pair: TracedPair) -> float:
    """As a share of each layer's largest value."""
    forward = ForwardPass(copy.deepcopy(pair.model.network), CPU)
    outputs: list[Tensor] = []
    for module in forward.module.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            module.register_forward_hook(lambda module, inputs, output: outputs.append(output[0].clone()))
    forward.output(pixels_of(pair.model, pair.changed.image))
    differences = []
    for index, output in enumerate(outputs):
        expected = output[1:].T if output.ndim == 2 else output  # a transformer's patches follow its class token
        maps = pair.changed.map_of(index)
        differences.append(float((maps - expected.reshape(maps.shape)).abs().max() / expected.abs().max()))
    return max(differences)


def model(name: str) -> None:
    def peak_megabytes() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024

    lesson = LessonModel({"model": name, "data": "photos:sample"})
    changed = [attack(lesson, row, "FGSM", 2 / 255).image for row in range(len(lesson.images))]
    peaks = [peak_megabytes()]
    times = []
    for original, image in 2 * list(zip(lesson.images, changed, strict=True)):
        start = time.process_time()
        lesson_scene(lesson, original, image, None)
        times.append(time.process_time() - start)
        peaks.append(peak_megabytes())
    difference = _largest_difference_from_hooks(TracedPair(lesson.model, lesson.images[0], changed[0]))
    print(f"{name}: {statistics.median(times):.2f} s of CPU a view; peak MB {peaks}; off a hook by {difference:.1g}")


def _cpu_seconds() -> float:
    """Those of the dashboard and the browser together, without Playwright's own."""
    processes = psutil.Process().children(recursive=True)
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.name() not in ("node", "MainThread"))


def _time(page: Page, title: str, points: list[partial[None]], between: partial[None] | None = None) -> None:
    """Each of `points` puts the pointer where it is then clicked."""
    times = []
    cpu_times = []
    for point in points:
        if between:
            between()
        point()
        time.sleep(1.5)
        page.wait_for_selector("[data-test-script-state=notRunning]")
        page.evaluate(_STOPWATCH)
        cpu_before = _cpu_seconds()
        page.mouse.down()
        page.mouse.up()
        times.append(page.evaluate("window.took"))
        cpu_times.append(_cpu_seconds() - cpu_before)
    spread = f"{min(times):.2f}–{max(times):.2f}"
    cpu = f"{statistics.median(cpu_times):.2f} s of CPU, at a load of {os.getloadavg()[0]:.1f}"
    print(f"{title}: {statistics.median(times):.2f} s ({spread}); {cpu}", flush=True)


def pages(page: Page, url: str) -> None:
    page.goto(f"{url}/learn")
    page.locator(".answer").wait_for()
    slider = page.get_by_test_id("stSlider").filter(has_text="FGSM")
    moves = [partial(slider.hover, position={"x": 30 + 11 * number, "y": 42}) for number in range(TRIES)]
    _time(page, "LeNet-5, from slider to picture", moves)

    run = _run_of("imagenet-attack", passes=200)
    ids = iter(run.findings.id)

    def open_finding() -> None:
        page.goto(f"{url}/gallery?run={run.id}&finding={next(ids)}&tab=heat")  # which loads the model
        page.get_by_text("Yellow raises").wait_for()

    clicks = [partial(page.get_by_role("tab", name="Neurons").hover)] * min(TRIES, len(run.findings))
    _time(page, f"{run.settings.model}, from a finding's tab to the picture", clicks, partial(open_finding))


def picture(page: Page, url: str) -> None:
    run = _run_of("imagenet-attack", passes=60)
    (finding_id,) = run.findings.id[run.findings.label_name == "espresso"]
    page.goto(f"{url}/gallery?run={run.id}&finding={finding_id}&tab=neurons")
    page.locator(".answer").first.wait_for()
    time.sleep(2)  # for the dialog to come to rest
    shot = Image.open(io.BytesIO(page.locator(".network").screenshot()))
    shot.crop((4, 4, shot.width - 4, shot.height - 4)).save(ROOT / "docs" / "images" / "network.webp", quality=88)


if __name__ == "__main__":
    part, *names = sys.argv[1:]
    with scratch_home() as home:
        if part == "culprits":
            torch.set_num_threads(1)
            for name in names or PRESETS:
                culprits(name)
        elif part == "models" and names:
            model(*names)
        elif part == "models":
            for name in LARGE_MODELS:
                subprocess.run([sys.executable, "-m", "benchmarks.network", "models", name], check=True)
        else:
            with dashboard(home, free_port()) as address, sync_playwright() as playwright:
                draws = part == "picture"
                looks: dict[str, Any] = {"device_scale_factor": 1.5, "color_scheme": "dark"} if draws else {}
                tab = launch_chromium(playwright).new_page(viewport=VIEWPORT, **looks)  # type: ignore[arg-type]
                tab.set_default_timeout(180_000)
                (picture if draws else pages)(tab, address)
