"""Contact sheets: many small images with captions, as one picture."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fuzzlens import Run

BACKGROUND = "#171A26"
TEXT_COLOUR = "#E8EAF2"
MAX_LINE_LENGTH = 13


def contact_sheet(images: Sequence[np.ndarray], captions: Sequence[str], columns: int, zoom: int) -> Image.Image:
    """A grid of uint8 H×W×C images, each above its caption. A tile is at most 32 units of `zoom` pixels wide."""
    side = min(32, images[0].shape[0]) * zoom
    gap = 2 * zoom
    most_lines = max(len(caption.splitlines()) for caption in captions)
    longest_line = max(len(line) for caption in captions for line in caption.splitlines())
    caption_height = zoom * (2 + 7 * most_lines)
    font = ImageFont.load_default(zoom * (6 if longest_line <= 9 else 4.8))

    column_width = side + gap
    row_height = side + caption_height + gap
    rows = math.ceil(len(images) / columns)
    sheet = Image.new("RGB", (gap + columns * column_width, gap + rows * row_height), BACKGROUND)
    pen = ImageDraw.Draw(sheet)
    for index, (image, caption) in enumerate(zip(images, captions, strict=True)):
        row, column = divmod(index, columns)
        x = gap + column * column_width
        y = gap + row * row_height
        method = Image.Resampling.NEAREST if len(image) <= side else Image.Resampling.LANCZOS
        sheet.paste(Image.fromarray(image.squeeze()).resize((side, side), method), (x, y))
        text = "\n".join(line[:MAX_LINE_LENGTH] for line in caption.splitlines())
        centre = (x + side / 2, y + side + caption_height * 0.55)
        pen.text(centre, text, fill=TEXT_COLOUR, font=font, anchor="mm", spacing=zoom // 2, align="center")
    return sheet


def findings_sheet(runs: Sequence[Run], count: int, columns: int = 20, zoom: int = 2) -> Image.Image:
    """Each run's first `count` confirmed findings, with none picked or left out."""
    images = []
    captions = []
    for run in runs:
        first = run.findings.query("verdict == 'confirmed'")[:count]
        images += list(run.images[first.index])
        for label, prediction in zip(first.label_name, first.prediction_name, strict=True):
            separator = " " if label.isdecimal() else "\n"  # two names do not fit on one line
            captions.append(f"{label}{separator}as {prediction}")
    return contact_sheet(images, captions, columns, zoom)
