"""The network view's figures: `python -m benchmarks.network culprits|models|pages`.

`culprits` compares the named neurons with random ones. `models` opens the view on large models, which are downloaded,
each in a process of its own. `pages` times it in a browser.
"""

import copy
import resource
import statistics
import subprocess
import sys
import time
from functools import partial

import numpy as np
import torch
from playwright.sync_api import Page, sync_playwright
from torch import Tensor, nn

import fuzzlens
from benchmarks import scratch_home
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
  const find = (root) => root.querySelector(".stage")
    ?? [...root.querySelectorAll("*")].map((node) => node.shadowRoot && find(node.shadowRoot)).find(Boolean);
  window.took = new Promise((resolve) => {
    document.addEventListener("pointerup", () => {
      const [start, before] = [performance.now(), find(document)?.lastChild];
      const look = () => {
        const last = find(document)?.lastChild;
        requestAnimationFrame(last && last !== before ? () => resolve((performance.now() - start) / 1000) : look);
      };
      look();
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


def _time(page: Page, title: str, actions: list[partial[None]], between: partial[None] | None = None) -> None:
    times = []
    for action in actions:
        if between:
            between()
        time.sleep(1)
        page.wait_for_selector("[data-test-script-state=notRunning]")
        page.evaluate(_STOPWATCH)
        action()
        times.append(page.evaluate("window.took"))
    print(f"{title}: {statistics.median(times):.2f} s ({min(times):.2f}–{max(times):.2f})", flush=True)


def pages(page: Page, url: str) -> None:
    page.goto(f"{url}/learn")
    page.locator(".answer").wait_for()
    slider = page.get_by_test_id("stSlider").filter(has_text="FGSM")
    moves = [partial(slider.click, position={"x": 30 + 11 * number, "y": 42}) for number in range(TRIES)]
    _time(page, "LeNet-5, from slider to picture", moves)

    run = _run_of("imagenet-attack", passes=200)
    ids = iter(run.findings.id)

    def open_finding() -> None:
        page.goto(f"{url}/gallery?run={run.id}&finding={next(ids)}&tab=heat")  # which loads the model
        page.get_by_text("Yellow raises").wait_for()

    clicks = [partial(page.get_by_role("tab", name="Neurons").click)] * min(TRIES, len(run.findings))
    _time(page, f"{run.settings.model}, from a finding's tab to the picture", clicks, partial(open_finding))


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
                tab = launch_chromium(playwright).new_page(viewport=VIEWPORT)  # type: ignore[arg-type]
                tab.set_default_timeout(180_000)
                pages(tab, address)
