"""Rebuild the assets that derive from the bundled weights: `python -m benchmarks.derived_assets`."""

import itertools
from typing import get_args

import numpy as np
import torch
from PIL import Image

import fuzzlens
from benchmarks import scratch_home
from benchmarks.sheets import contact_sheet
from fuzzlens.coverage.profile import compute_profile, save_profile, shipped_path
from fuzzlens.data import load_data
from fuzzlens.models import Classifier, load_network
from fuzzlens.paths import ASSETS
from fuzzlens.settings import files
from fuzzlens.settings.campaign import Layers

TILES = 4


def draw(preset: files.Preset, taken: set[tuple[int, int]]) -> Image.Image:
    """Confirmed findings whose (label, prediction) no earlier card shows; for a measurement, plain seeds."""
    settings = preset.settings
    if settings.budget.coverage_only:
        data = load_data(settings.data)
        assert data.labels is not None
        return contact_sheet(list(data.images[:TILES]), [str(label) for label in data.labels[:TILES]], TILES, 5)
    run = fuzzlens.fuzz(settings.model, settings.data, preset=preset.name, passes=30_000)
    findings = run.findings
    attacks = any(mutator.kind == "gradient" for mutator in settings.mutators)
    typical = findings.lineage.str.contains("fgsm|pgd|mdiim") | (not attacks)
    fresh = np.array([pair not in taken for pair in zip(findings.label, findings.prediction, strict=True)])
    best = findings[typical & fresh].sort_values("referee_confidence", ascending=False).drop_duplicates("label")[:TILES]
    pairs = list(zip(best.label, best.prediction, strict=True))
    taken.update(pairs)
    return contact_sheet(list(run.images[best.index]), [f"read as {pair[1]}" for pair in pairs], TILES, 5)


def write_profiles() -> None:
    for old in (ASSETS / "profiles").glob("*.safetensors"):
        old.unlink()
    data = load_data("mnist:train")
    for name, convention in itertools.product(("lenet1", "lenet4", "lenet5"), get_args(Layers)):
        model = Classifier(load_network(name), data.images, torch.device("cpu"), convention)
        save_profile(compute_profile(model, data, 512, lambda share: None), shipped_path(model, data))


def write_pictures() -> None:
    shown: set[tuple[int, int]] = set()
    for preset in files.presets():
        draw(preset, shown).save(preset.picture, optimize=True)


if __name__ == "__main__":
    with scratch_home():
        write_profiles()
        write_pictures()
