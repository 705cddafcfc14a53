"""Rebuild the assets that derive from the bundled weights: `python -m benchmarks.derived_assets`.

Arguments narrow it to `profiles`, to `mutators`, or to the pictures of the presets whose names start with them.
"""

import itertools
import sys
from collections.abc import Iterable
from typing import get_args

import numpy as np
import torch
from PIL import Image

import fuzzlens
from benchmarks import scratch_home
from benchmarks.condition_samples import bundled_photos
from benchmarks.sheets import contact_sheet
from fuzzlens.campaign.presets import Preset, presets
from fuzzlens.coverage.profile import compute_profile, save_profile, shipped_path
from fuzzlens.data import load_data
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.paths import ASSETS
from fuzzlens.settings import bundled
from fuzzlens.settings.model_options import Layers
from fuzzlens.settings.mutators import MutatorSettings

TILES = 4
PASSES = {"mnist": 30_000, "cifar10": 6000, "imagenet": 400}
PROFILED = ("lenet1", "lenet4", "lenet5", "vgg11-slim")
PICTURED_PHOTO = 0
PICTURED_STRENGTHS = {
    "noise": "std=0.1",
    "blur": "radius=1.6",
    "contrast": "factor=1.9",
    "brightness": "factor=1.5",
    "translate": "x=0.22:y=0.1",
    "scale": "x=1.6:y=1.6",
    "shear": "x=0.5:y=0",
    "rotate": "angle=28",
    "fgsm": "eps=0.06",
    "pgd": "eps=0.08",
    "mdiim": "eps=0.08",
    "apgd": "eps=0.08",
    "fmn": "eps=1",
    "deepfool": "eps=1:overshoot=1",
    "cw": "eps=1",
    "jsma": "steps=60",
    "square": "eps=0.08",
    "one_pixel": "pixels=5",
    "universal": "eps=0.08",
}


def draw(preset: Preset, shown: set[tuple[str, str]]) -> Image.Image:
    """A preset's card: confirmed findings, or plain seeds if the preset only measures coverage.

    It prefers pairs of a label and a prediction that are not in `shown`, and adds its own to that set.
    """
    settings = preset.settings
    if settings.budget.coverage_only:
        data = load_data(settings.data)
        assert data.labels is not None
        labels = [str(label) for label in data.labels[:TILES]]
        return contact_sheet(list(data.images[:TILES]), labels, columns=TILES, zoom=5)
    run = fuzzlens.fuzz(settings.model, settings.data, preset=preset.name, passes=PASSES[preset.family])
    zoom = 5 if preset.family == "mnist" else 4
    if settings.strategy.seeks_weaknesses:
        examples = [run.finding(finding_id) for finding_id in run.weaknesses.finding[:TILES]]
        images = [example.image for example in examples if example]
        return contact_sheet(images, _captions(run.weaknesses.prediction_name[:TILES]), columns=TILES, zoom=zoom)
    findings = run.findings
    pairs = zip(findings.label_name, findings.prediction_name, strict=True)
    findings["shown"] = [pair in shown for pair in pairs]
    if any(mutator.kind == "gradient" for mutator in settings.mutators):
        findings = findings[findings.lineage.str.contains("fgsm|pgd|mdiim")]  # the card should show what sets it apart
    ranked = findings.sort_values(["shown", "referee_confidence"], ascending=[True, False])
    # The best of each label comes before the second best of any.
    rank_within_label = ranked.groupby("label").cumcount()
    best = ranked.iloc[rank_within_label.argsort(kind="stable")[:TILES]]
    shown.update(zip(best.label_name, best.prediction_name, strict=True))
    return contact_sheet(list(run.images[best.index]), _captions(best.prediction_name), columns=TILES, zoom=zoom)


def _captions(wrong_classes: Iterable[str]) -> list[str]:
    return [f"read as {name}" if name.isdecimal() else f"as {name}" for name in wrong_classes]


def write_profiles() -> None:
    for old in (ASSETS / "profiles").glob("*.safetensors"):
        old.unlink()
    for name, convention in itertools.product(PROFILED, get_args(Layers)):
        data = load_data(f"{bundled.MODELS[name].family}:train")
        model = ModelSpec(name, convention=convention).open(data.images, torch.device("cpu"))
        profile = compute_profile(model, data, batch_size=512, on_progress=lambda share: None)
        save_profile(profile, shipped_path(model, data))


def write_pictures(prefix: str) -> None:
    shown: set[tuple[str, str]] = set()
    for preset in presets():
        if preset.name.startswith(prefix):
            draw(preset, shown).quantize(256).save(preset.picture, optimize=True)


def write_mutator_pictures() -> None:
    """A bundled photograph under each mutator, strong enough to be told apart at the size of a card."""
    photo = Image.fromarray(bundled_photos()[PICTURED_PHOTO])
    images = to_device(np.asarray(photo.resize((112, 112), Image.Resampling.LANCZOS))[None], torch.device("cpu"))
    model = ModelSpec("vgg11-slim").open(to_host(images), images.device)
    target = Target.of(model, model.predict(images))
    (ASSETS / "mutators").mkdir(exist_ok=True)
    for name in MutatorSettings.members:
        mutator = build_mutator(
            MutatorSettings.parse(f"{name}:{PICTURED_STRENGTHS.get(name, 'severity=4')}"), "reflect"
        )
        changed = mutator.mutate(images, mutator.draw(1, np.random.default_rng(0)), target).images
        middle_band = to_host(changed)[0, 20:92]
        Image.fromarray(middle_band).quantize(128).save(ASSETS / "mutators" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    with scratch_home():
        every_preset = ""
        for part in sys.argv[1:] or ["profiles", "mutators", every_preset]:
            if part == "profiles":
                write_profiles()
            elif part == "mutators":
                write_mutator_pictures()
            else:
                write_pictures(part)
