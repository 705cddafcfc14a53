"""Stored images as PNGs, and pictures made from them. An image is uint8 `[H, W, C]`, with one or three channels."""

import base64
import io

import numpy as np
from PIL import Image

_MAX_GAIN = 32
_MAX_PIXELATED_SIDE = 64
_FAST_COMPRESSION = 1
_USUAL_COMPRESSION = 6
_ORANGE = (1, 0.62, 0)
_BLUE = (0.34, 0.71, 1)
_HEAT_COLOURS = np.array([(0, 0, 0), (120, 28, 160), (235, 95, 40), (255, 235, 90)])  # black, purple, orange, yellow
_GREY_WEIGHT = 0.45
_HEAT_WEIGHT = 0.62


def to_png(image: np.ndarray, side: int | None = None) -> bytes:
    """An image as a PNG file, pixel for pixel unless it is larger than `side`."""
    is_grey = image.shape[2] == 1
    picture = Image.fromarray(image[..., 0] if is_grey else image)
    compression = _USUAL_COMPRESSION
    if side:
        picture.thumbnail((side, side))
        compression = _FAST_COMPRESSION  # a page makes many thumbnails while its reader waits
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=compression)
    return buffer.getvalue()


def data_url(picture: np.ndarray | bytes, side: int | None = None) -> str:
    """A `data:` URL for an image, shrunk as by `to_png`, or for a PNG file's bytes."""
    content = picture if isinstance(picture, bytes) else to_png(picture, side)
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def from_data_url(url: str) -> np.ndarray:
    """The inverse of `data_url`."""
    content = base64.b64decode(url.partition(",")[2])
    return np.atleast_3d(np.asarray(Image.open(io.BytesIO(content))))


def is_photograph(shape: tuple[int, ...]) -> bool:
    """Whether an image of this shape has too many pixels for each to be worth seeing."""
    height, width = shape[:2]
    return max(height, width) > _MAX_PIXELATED_SIDE


def amplified_difference(image: np.ndarray, original: np.ndarray) -> tuple[np.ndarray, int]:
    """An RGB picture of the change, orange where lighter and blue where darker, and the gain that makes it visible."""
    by_channel = image.astype(np.int16) - original
    strongest_channel = np.abs(by_channel).argmax(axis=2, keepdims=True)
    change = np.take_along_axis(by_channel, strongest_channel, axis=2)
    largest = max(1, int(np.abs(change).max()))
    gain = min(_MAX_GAIN, 255 // largest)
    hue = np.where(change > 0, _ORANGE, _BLUE)
    picture = np.abs(change) * gain * hue
    return picture.round().astype(np.uint8), gain


def with_heat(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The image dimmed to grey, glowing from purple to yellow where `heat`, `[H, W]` in [0, 1], is high."""
    stops = np.linspace(0, 1, len(_HEAT_COLOURS))
    glow = np.stack([np.interp(heat, stops, channel) for channel in _HEAT_COLOURS.T], axis=2)
    grey = image.mean(axis=2, keepdims=True)
    picture = _GREY_WEIGHT * grey + _HEAT_WEIGHT * glow
    return picture.clip(0, 255).astype(np.uint8)
