"""Contact sheets: many small images with captions, as one picture."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fuzzlens import Run

BACKGROUND = "#171A26"


def contact_sheet(images: Sequence[np.ndarray], captions: Sequence[str], columns: int, zoom: int) -> Image.Image:
    """`images` are uint8 H×W×1."""
    side, gap, caption = images[0].shape[0] * zoom, 2 * zoom, 9 * zoom
    rows = -(-len(images) // columns)
    sheet = Image.new("RGB", (gap + columns * (side + gap), gap + rows * (side + caption + gap)), BACKGROUND)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(6 * zoom)
    for place, (image, text) in enumerate(zip(images, captions, strict=True)):
        x, y = gap + place % columns * (side + gap), gap + place // columns * (side + caption + gap)
        sheet.paste(Image.fromarray(image[..., 0]).resize((side, side), Image.Resampling.NEAREST), (x, y))
        pen.text((x + side / 2, y + side + caption * 0.6), text, "#E8EAF2", font, anchor="mm")
    return sheet


def findings_sheet(runs: Sequence[Run], count: int) -> Image.Image:
    """Each run's first `count` confirmed findings, with none picked or left out, twenty to a row."""
    images, captions = [], []
    for run in runs:
        first = run.findings.query("verdict == 'confirmed'")[:count]
        images += list(run.images[first.index])
        captions += [f"{label} as {answer}" for label, answer in zip(first.label, first.prediction, strict=True)]
    return contact_sheet(images, captions, 20, 2)
