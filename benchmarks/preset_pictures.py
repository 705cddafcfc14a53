"""Draw each preset's card from its own results: `python -m benchmarks.preset_pictures`."""

import os
import tempfile

import numpy as np
from PIL import Image

import fuzzlens
from benchmarks.sheets import contact_sheet
from fuzzlens.data import load_data
from fuzzlens.settings import files

TILES = 4


def draw(preset: files.Preset, taken: set[tuple[int, int]]) -> Image.Image:
    """Confirmed findings whose (label, prediction) no earlier card shows; for a measurement, plain seeds."""
    settings = preset.settings
    if settings.budget.coverage_only:
        data = load_data(settings.data)
        assert data.labels is not None
        return contact_sheet(list(data.images[:TILES]), [str(label) for label in data.labels[:TILES]], TILES, 4)
    run = fuzzlens.fuzz(settings.model, settings.data, preset=preset.name, inputs=20_000)
    findings = run.findings
    attacks = any(mutator.kind == "gradient" for mutator in settings.mutators)
    typical = findings.lineage.str.contains("fgsm|pgd|mdiim") == attacks
    fresh = np.array([pair not in taken for pair in zip(findings.label, findings.prediction, strict=True)])
    best = findings[typical & fresh].sort_values("referee_confidence", ascending=False).drop_duplicates("label")[:TILES]
    pairs = list(zip(best.label, best.prediction, strict=True))
    taken.update(pairs)
    return contact_sheet(list(run.images[best.index]), [f"read as {pair[1]}" for pair in pairs], TILES, 4)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["FUZZLENS_HOME"]:
        shown: set[tuple[int, int]] = set()
        for each in files.presets():
            draw(each, shown).save(each.picture, optimize=True)
