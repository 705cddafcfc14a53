"""Contact sheets: many small images with captions, as one picture."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fuzzlens import Run

BACKGROUND = "#171A26"


def contact_sheet(images: Sequence[np.ndarray], captions: Sequence[str], columns: int, zoom: int) -> Image.Image:
    """`images` are uint8 H×W×C. Photographs are shrunk to 32 units, and a unit is `zoom` pixels."""
    side, gap = min(32, images[0].shape[0]) * zoom, 2 * zoom
    caption = zoom * (2 + 7 * max(len(text.splitlines()) for text in captions))
    rows = -(-len(images) // columns)
    sheet = Image.new("RGB", (gap + columns * (side + gap), gap + rows * (side + caption + gap)), BACKGROUND)
    longest = max(len(line) for text in captions for line in text.splitlines())
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(zoom * (6 if longest <= 9 else 4.8))
    for place, (image, text) in enumerate(zip(images, captions, strict=True)):
        x, y = gap + place % columns * (side + gap), gap + place // columns * (side + caption + gap)
        method = Image.Resampling.NEAREST if len(image) <= side else Image.Resampling.LANCZOS
        sheet.paste(Image.fromarray(image.squeeze()).resize((side, side), method), (x, y))
        lines = "\n".join(line[:13] for line in text.splitlines())
        pen.text((x + side / 2, y + side + caption * 0.55), lines, "#E8EAF2", font, "mm", zoom // 2, "center")
    return sheet


def findings_sheet(runs: Sequence[Run], count: int, columns: int = 20, zoom: int = 2) -> Image.Image:
    """Each run's first `count` confirmed findings, with none picked or left out."""
    images, captions = [], []
    for run in runs:
        first = run.findings.query("verdict == 'confirmed'")[:count]
        images += list(run.images[first.index])
        pairs = zip(first.label_name, first.prediction_name, strict=True)
        captions += [f"{label}{' ' if label.isdecimal() else chr(10)}as {answer}" for label, answer in pairs]
    return contact_sheet(images, captions, columns, zoom)
