"""Rebuild the assets that derive from the bundled weights: `python -m benchmarks.derived_assets`.

Arguments narrow it to `profiles`, or to the pictures of the presets whose names start with them.
"""

import itertools
import sys
from typing import get_args

import torch
from PIL import Image

import fuzzlens
from benchmarks import scratch_home
from benchmarks.sheets import contact_sheet
from fuzzlens.coverage.profile import compute_profile, save_profile, shipped_path
from fuzzlens.data import load_data
from fuzzlens.models import Classifier, load_network
from fuzzlens.paths import ASSETS
from fuzzlens.settings import bundled, files
from fuzzlens.settings.campaign import Layers

TILES = 4
PASSES = {"mnist": 30_000, "cifar10": 6000, "imagenet": 400}
PROFILED = ("lenet1", "lenet4", "lenet5", "vgg11-slim")


def draw(preset: files.Preset, taken: set[tuple[str, str]]) -> Image.Image:
    """Confirmed findings whose (label, prediction) no earlier card shows; for a measurement, plain seeds."""
    settings = preset.settings
    if settings.budget.coverage_only:
        data = load_data(settings.data)
        assert data.labels is not None
        return contact_sheet(list(data.images[:TILES]), [str(label) for label in data.labels[:TILES]], TILES, 5)
    run = fuzzlens.fuzz(settings.model, settings.data, preset=preset.name, passes=PASSES[preset.family])
    findings = run.findings
    attacks = any(mutator.kind == "gradient" for mutator in settings.mutators)
    typical = findings.lineage.str.contains("fgsm|pgd|mdiim") | (not attacks)
    findings["shown"] = [pair in taken for pair in zip(findings.label_name, findings.prediction_name, strict=True)]
    ranked = findings[typical].sort_values(["shown", "referee_confidence"], ascending=[True, False])
    best = ranked.iloc[ranked.groupby("label").cumcount().argsort(kind="stable")[:TILES]]
    taken.update(zip(best.label_name, best.prediction_name, strict=True))
    captions = [f"read as {name}" if name.isdecimal() else f"as {name}" for name in best.prediction_name]
    return contact_sheet(list(run.images[best.index]), captions, TILES, 5 if preset.family == "mnist" else 4)


def write_profiles() -> None:
    for old in (ASSETS / "profiles").glob("*.safetensors"):
        old.unlink()
    for name, convention in itertools.product(PROFILED, get_args(Layers)):
        data = load_data(f"{bundled.MODELS[name].family}:train")
        model = Classifier(load_network(name), data.images, torch.device("cpu"), convention)
        save_profile(compute_profile(model, data, 512, lambda share: None), shipped_path(model, data))


def write_pictures(start: str) -> None:
    shown: set[tuple[str, str]] = set()
    for preset in files.presets():
        if preset.name.startswith(start):
            draw(preset, shown).quantize(256).save(preset.picture, optimize=True)


if __name__ == "__main__":
    with scratch_home():
        for part in sys.argv[1:] or ["profiles", ""]:
            write_profiles() if part == "profiles" else write_pictures(part)
