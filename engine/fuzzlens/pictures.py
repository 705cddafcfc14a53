"""Stored images as PNGs, and pictures made from them."""

import base64
import io

import numpy as np
from PIL import Image

_MOST_GAIN = 32


def to_png(image: np.ndarray, side: int | None = None) -> bytes:
    """A uint8 H×W×C image, pixel for pixel unless it is larger than `side`."""
    buffer, picture = io.BytesIO(), Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    if side:
        picture.thumbnail((side, side))
    picture.save(buffer, "PNG", compress_level=1 if side else 6)
    return buffer.getvalue()


def data_url(picture: np.ndarray | bytes, side: int | None = None) -> str:
    """For an image as `to_png` takes it, or a PNG file's bytes."""
    content = picture if isinstance(picture, bytes) else to_png(picture, side)
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def is_photograph(shape: tuple[int, ...]) -> bool:
    """Whether it has too many pixels for each to be worth seeing."""
    return max(shape[:2]) > 64


def amplified_difference(image: np.ndarray, original: np.ndarray) -> tuple[np.ndarray, int]:
    """An RGB picture of the change, orange where lighter and blue where darker, and the gain that makes it visible."""
    change = image.astype(np.int16) - original
    change = np.take_along_axis(change, np.abs(change).argmax(2)[..., None], 2)
    gain = min(_MOST_GAIN, 255 // max(1, int(np.abs(change).max())))
    hue = np.where(change > 0, (1, 0.62, 0), (0.34, 0.71, 1))
    return (np.abs(change) * gain * hue).round().astype(np.uint8), gain


def with_heat(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The image dimmed to grey, glowing from purple to yellow where `heat`, `[H, W]` in [0, 1], is high."""
    stops = np.array([(0, 0, 0), (120, 28, 160), (235, 95, 40), (255, 235, 90)])
    glow = np.stack([np.interp(heat, np.linspace(0, 1, len(stops)), channel) for channel in stops.T], 2)
    return (0.45 * image.mean(2, keepdims=True) + 0.62 * glow).clip(0, 255).astype(np.uint8)
