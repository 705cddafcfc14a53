"""One image file, read as a viewer would show it and framed as a model was trained to see it."""

import io
import warnings
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 80_000_000
# Named, because Pillow would hand some others to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")
_GREY_MODES = ("1", "L", "LA", "I", "F")
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_ORIENTATION = 0x0112
Shape = tuple[int, int, int]  # height, width, channels


class UnreadableError(Exception):
    """Its text is the reason, in a few words."""


@dataclass(frozen=True)
class Framing:
    """Scale an image until it covers `shape` enlarged by 1 / `crop`, and cut `shape` from its middle."""

    shape: Shape
    crop: float = 1.0
    interpolation: str = "bilinear"

    def apply(self, image: Image.Image) -> np.ndarray:
        height, width, channels = self.shape
        image = image.convert("L" if channels == 1 else "RGB")
        # An image of the very size is taken as framed already, so that an exported finding comes back unchanged.
        if image.size != (width, height):
            image = self._cut(image, width, height)
        return np.asarray(image).reshape(self.shape)

    def _cut(self, image: Image.Image, width: int, height: int) -> Image.Image:
        zoom = max(int(width / self.crop + 1e-6) / image.width, int(height / self.crop + 1e-6) / image.height)
        across, down = (int(side * zoom + 1e-6) for side in image.size)
        left, top = round((across - width) / 2), round((down - height) / 2)
        x, y = image.width / across, image.height / down
        box = (left * x, top * y, min((left + width) * x, image.width), min((top + height) * y, image.height))
        return image.resize((width, height), Image.Resampling[self.interpolation.upper()], box)


def measure(content: bytes) -> Shape:
    """The shape that a file would be shown in. It is checked to be whole, if possible without decoding it."""
    try:
        image = _open(content)
        (width, height), kind = image.size, image.format
        grey = image.mode.partition(";")[0] in _GREY_MODES
        if kind == "PNG" and b"eXIf" not in content:
            image.verify()
        elif kind in ("JPEG", "MPO") and content.endswith(b"\xff\xd9"):
            width, height = (height, width) if image.getexif().get(_ORIENTATION) in _TURNED else (width, height)
        else:
            width, height = _shown(image).size
    except UnreadableError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        raise UnreadableError("damaged or cut short") from error
    return height, width, 1 if grey else 3


def decode(content: bytes) -> Image.Image:
    """8-bit and upright. What is transparent shows white, and an animation its first frame."""
    return _shown(_open(content))


def _open(content: bytes) -> Image.Image:
    Image.init()
    too_large = UnreadableError(f"over the limit of {MAX_PIXELS // 10**6} million pixels")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(content), formats=[name for name in _FORMATS if name in Image.OPEN])
    except UnidentifiedImageError:
        heic = content[4:10] == b"ftyphe"
        raise UnreadableError("HEIC; save it as JPEG" if heic else "not an image" if content else "empty") from None
    except Image.DecompressionBombError:
        raise too_large from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


def _shown(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return _to_eight_bits(image)
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips, which turns a 16-bit image white."""
    values = np.nan_to_num(np.asarray(image, np.float32))
    ranges = {"F": (1, 255, 65_535), "I": (255, 65_535)}.get(image.mode, (65_535,))
    white = next((top for top in ranges if values.max() <= top), values.max())
    return Image.fromarray(np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8))
