"""One image file, read as a viewer would show it and framed as a model was trained to see it."""

import io
import warnings
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 80_000_000
# Named, because Pillow would hand some others to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")
_GREY_MODES = ("1", "L", "LA", "I", "F")
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_JPEG_END = b"\xff\xd9"
_EPSILON = 1e-6  # keeps a side that is whole but for rounding from losing a pixel

Shape = tuple[int, int, int]  # height, width, channels


class UnreadableError(Exception):
    """A file cannot be read as an image. The message is the reason, in a few words."""


@dataclass(frozen=True)
class Framing:
    """How an image gets `shape`: it is scaled to cover `shape` enlarged by 1 / `crop`, and its middle is cut out."""

    shape: Shape
    crop: float = 1.0
    interpolation: str = "bilinear"

    def apply(self, image: Image.Image) -> np.ndarray:
        """The image as a uint8 array of this shape."""
        height, width, channels = self.shape
        image = image.convert("L" if channels == 1 else "RGB")
        # An image of the very size is taken as framed already, so that an exported finding comes back unchanged.
        if image.size != (width, height):
            image = self._scale_and_crop(image, width, height)
        return np.asarray(image).reshape(self.shape)

    def _scale_and_crop(self, image: Image.Image, width: int, height: int) -> Image.Image:
        """What torchvision's `Resize` and `CenterCrop` give, resampling only the part that is kept."""
        zoom = max(_floor(width / self.crop) / image.width, _floor(height / self.crop) / image.height)
        left, right = _middle_span(image.width, zoom, width)
        top, bottom = _middle_span(image.height, zoom, height)
        return image.resize((width, height), Image.Resampling[self.interpolation.upper()], (left, top, right, bottom))


def _floor(length: float) -> int:
    return int(length + _EPSILON)


def _middle_span(side: int, zoom: float, kept: int) -> tuple[float, float]:
    """Where the middle `kept` pixels of a side start and end once it is zoomed, in the pixels of the original."""
    zoomed_side = _floor(side * zoom)
    start = round((zoomed_side - kept) / 2)
    pixel_size = side / zoomed_side
    return start * pixel_size, min((start + kept) * pixel_size, side)


def measure(content: bytes) -> Shape:
    """The shape that a file would be shown in. Raises `UnreadableError` unless it is a whole image."""
    try:
        image = _open(content)
        is_grey = image.mode.partition(";")[0] in _GREY_MODES
        width, height = _checked_size(image, content)
    except UnreadableError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        raise UnreadableError("damaged or cut short") from error
    return height, width, 1 if is_grey else 3


def _checked_size(image: Image.Image, content: bytes) -> tuple[int, int]:
    """The upright width and height. Most PNG and JPEG files can be seen to be whole without being decoded."""
    width, height = image.size
    if image.format == "PNG" and b"eXIf" not in content:
        image.verify()
        return width, height
    if image.format in ("JPEG", "MPO") and content.endswith(_JPEG_END):
        is_turned = image.getexif().get(ExifTags.Base.Orientation) in _TURNED
        return (height, width) if is_turned else (width, height)
    return _as_shown(image).size


def decode(content: bytes) -> Image.Image:
    """The image in a file, 8-bit and upright. What is transparent shows white, and an animation its first frame."""
    return _as_shown(_open(content))


def _open(content: bytes) -> Image.Image:
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    too_large = UnreadableError(f"over the limit of {MAX_PIXELS // 10**6} million pixels")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(content), formats=formats)
    except UnidentifiedImageError:
        raise UnreadableError(_why_unidentified(content)) from None
    except Image.DecompressionBombError:
        raise too_large from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


def _why_unidentified(content: bytes) -> str:
    if not content:
        return "empty"
    if content.startswith(b"ftyphe", 4):  # a HEIC file names its type after a four-byte length
        return "HEIC; save it as JPEG"
    return "not an image"


def _as_shown(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # 16-bit or 32-bit integers, or floats
        return _to_eight_bits(image)
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """The image scaled to 8 bits. Pillow's own conversion clips, which turns a 16-bit image white."""
    values = np.nan_to_num(np.asarray(image, np.float32))
    usual_whites = {"F": (1, 255, 65_535), "I": (255, 65_535)}.get(image.mode, (65_535,))
    brightest = values.max()
    white = next((usual for usual in usual_whites if brightest <= usual), brightest)
    return Image.fromarray(np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8))
