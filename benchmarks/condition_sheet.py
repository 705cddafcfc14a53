"""The contact sheet of the conditions, and LeNet-5's accuracy under each: `python -m benchmarks.condition_sheet`."""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from benchmarks import ROOT
from benchmarks.condition_samples import SEVERITIES, bundled_photos
from benchmarks.sheets import BACKGROUND
from fuzzlens.data import load_data
from fuzzlens.models import Classifier, load_network
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import apply_condition, choose_fill
from fuzzlens.mutators.noise import KEYS
from fuzzlens.settings.conditions import CONDITIONS, GRADED_WARPS

CPU = torch.device("cpu")
SHEET = ROOT / "docs" / "images" / "conditions.jpg"
SHOWN_SEVERITY = 3
COLUMNS = 4
PHOTO_SIDE = 160
DIGIT_SIDE = 84
GAP = 12
CAPTION_HEIGHT = 20
DIGITS = 2000


def shown(name: str | None, images: np.ndarray, key: int) -> Image.Image:
    """The first of the images under a condition, or unchanged for None."""
    first = to_device(images[:1], CPU)
    if name:
        first = apply_condition(name, first, SHOWN_SEVERITY, key, choose_fill(images))
    return Image.fromarray(to_host(first).squeeze())


def draw_sheet(photos: np.ndarray, digits: np.ndarray) -> Image.Image:
    names = [None, *CONDITIONS, *GRADED_WARPS]
    tile_width = PHOTO_SIDE + DIGIT_SIDE + GAP
    tile_height = CAPTION_HEIGHT + PHOTO_SIDE + GAP
    rows = -(-len(names) // COLUMNS)
    sheet = Image.new("RGB", (GAP + COLUMNS * tile_width, GAP + rows * tile_height), BACKGROUND)
    pen = ImageDraw.Draw(sheet)
    for place, name in enumerate(names):
        row, column = divmod(place, COLUMNS)
        left = GAP + column * tile_width
        top = GAP + row * tile_height
        pen.text((left, top), name or "unchanged", "#E8EAF2", ImageFont.load_default(15))
        photo = shown(name, photos, place).resize((PHOTO_SIDE, PHOTO_SIDE), Image.Resampling.LANCZOS)
        digit = shown(name, digits, place).resize((DIGIT_SIDE, DIGIT_SIDE), Image.Resampling.NEAREST)
        sheet.paste(photo, (left, top + CAPTION_HEIGHT))
        sheet.paste(digit, (left + PHOTO_SIDE, top + CAPTION_HEIGHT))
    return sheet


def print_accuracies(digits: np.ndarray, labels: np.ndarray) -> None:
    model = Classifier(load_network("lenet5"), digits, CPU, "weighted")
    batch = to_device(digits, CPU)
    keys = np.random.default_rng(0).integers(KEYS, size=len(digits))
    for name in (*CONDITIONS, *GRADED_WARPS):
        cells = []
        for severity in SEVERITIES:
            predictions = model.predict(apply_condition(name, batch, severity, keys)).numpy()
            cells.append(f"{100 * (predictions == labels).mean():.0f}")
        print(f"| `{name}` | {', '.join(cells)} |", flush=True)


if __name__ == "__main__":
    mnist = load_data("mnist:test")
    assert mnist.labels is not None
    sample = mnist.images[np.arange(DIGITS)]
    draw_sheet(bundled_photos(), sample).save(SHEET, quality=85, optimize=True)
    print_accuracies(sample, mnist.labels[:DIGITS])
