"""One image file, read as a viewer would show it and framed as a model was trained to see it."""

import io
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from fuzzlens import lfs
from fuzzlens.data.levels import Levels, to_eight_bits

MAX_PIXELS = 80_000_000
CROP_MODES = ("center", "squash", "border")
# Named, because Pillow would hand some others to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")
_GREY_MODES = ("1", "L", "LA", "I", "F")
_UPRIGHT = 1  # as an EXIF orientation
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_DEEP_COLOUR = "cut from 16 bits a colour to the upper 8"
DIM_DEEP_COLOUR = f"{_DEEP_COLOUR}, and then almost black"
_DIM = 32
_MOST_DRAFT_FACTOR = 8
_DRAFT_GAP = 2  # times the size that is needed
_LEAST_DRAFT_SIDE = 600  # so only a camera's files are concerned
_JPEG_END = b"\xff\xd9"
_EPSILON = 1e-6  # keeps a side that is whole but for rounding from losing a pixel

Shape = tuple[int, int, int]  # height, width, channels


class UnreadableError(Exception):
    """A file cannot be read as an image. The message is the reason, in a few words."""


@dataclass(frozen=True)
class Framing:
    """How an image gets `shape`: it is scaled to `shape` enlarged by 1 / `crop`, and its middle is cut out.

    Attributes:
        fill: the RGB colour of a border. timm uses the mean of the model's normalisation, which is ImageNet's here.
        mode: what happens to an image of other proportions, as in timm's `crop_mode`. With `center` it covers the frame
            and loses its ends, with `squash` it is stretched, and with `border` it fits inside and is padded.
    """

    shape: Shape
    crop: float = 1.0
    interpolation: str = "bilinear"
    fill: tuple[int, int, int] = field(default=(124, 116, 104), kw_only=True)
    mode: str = "center"

    def __post_init__(self) -> None:
        if self.mode not in CROP_MODES:
            raise ValueError(f"{self.mode!r} is no crop mode. Give one of {', '.join(CROP_MODES)}.")

    @property
    def fingerprint(self) -> str:
        """The text that stands for this framing in a data hash. Stored runs depend on its spelling."""
        text = f"Framing(shape={self.shape}, crop={self.crop!r}, interpolation={self.interpolation!r})"
        if self.mode == "squash":
            return f"{text} squash"
        if self.mode == "border":
            return f"{text} border {self.fill}"
        return text

    @property
    def least_side(self) -> int | None:
        """How far a photograph may be shrunk as it is decoded, if the result will hardly show it."""
        if self.interpolation == "nearest":  # which keeps the grain that any other resampling averages away
            return None
        return max(_LEAST_DRAFT_SIDE, math.ceil(_DRAFT_GAP * max(self.shape[:2]) / self.crop))

    def apply(self, image: Image.Image) -> np.ndarray:
        """The image as a uint8 array of this shape."""
        height, width, channels = self.shape
        image = image.convert("L" if channels == 1 else "RGB")
        # An image of the very size is taken as framed already, so that an exported finding comes back unchanged.
        if image.size != (width, height):
            image = self._pad(self._scale_and_crop(image))
        return np.asarray(image).reshape(self.shape)

    def scaled_size(self, *, width: int, height: int) -> tuple[int, int]:
        """The width and height of a whole image of this size once it is scaled."""
        frame_height, frame_width, _ = self.shape
        outer_width = _floor(frame_width / self.crop)
        outer_height = _floor(frame_height / self.crop)
        if self.mode == "squash":
            return outer_width, outer_height
        if self.mode == "border":
            shrink = max(width / outer_width, height / outer_height)
            return max(1, round(width / shrink)), max(1, round(height / shrink))
        zoom = max(outer_width / width, outer_height / height)
        return _floor(width * zoom), _floor(height * zoom)

    def _scale_and_crop(self, image: Image.Image) -> Image.Image:
        """What torchvision's `Resize` and `CenterCrop` give, resampling only the part that is kept."""
        height, width, _ = self.shape
        scaled_width, scaled_height = self.scaled_size(width=image.width, height=image.height)
        kept_width = min(width, scaled_width)
        kept_height = min(height, scaled_height)
        left, right = _middle_span(image.width, scaled_width, kept_width)
        top, bottom = _middle_span(image.height, scaled_height, kept_height)
        resampling = Image.Resampling[self.interpolation.upper()]
        return image.resize((kept_width, kept_height), resampling, (left, top, right, bottom))

    def _pad(self, image: Image.Image) -> Image.Image:
        """The image in the middle of a border, if it is smaller than the frame."""
        height, width, _ = self.shape
        if image.size == (width, height):
            return image
        frame = Image.new("RGB", (width, height), self.fill).convert(image.mode)
        frame.paste(image, ((width - image.width) // 2, (height - image.height) // 2))
        return frame


def _floor(length: float) -> int:
    return int(length + _EPSILON)


def _middle_span(side: int, scaled_side: int, kept: int) -> tuple[float, float]:
    """Where the middle `kept` pixels of a side start and end once it is scaled, in the pixels of the original."""
    start = round((scaled_side - kept) / 2)
    pixel_size = side / scaled_side
    return start * pixel_size, min((start + kept) * pixel_size, side)


@dataclass(frozen=True)
class FileFacts:
    """What a check of one image file shows.

    Attributes:
        shape: that in which it would be shown.
        levels: the range of its values, if they have more than 8 bits.
        treatments: what showing it takes, each as the end of a sentence that starts with some files.
    """

    shape: Shape
    levels: Levels | None
    treatments: list[str]


def measure(content: bytes) -> Shape:
    """The shape that a file would be shown in. Raises `UnreadableError` unless it is a whole image."""
    return examine(content).shape


def examine(content: bytes) -> FileFacts:
    """The facts of a file. Raises `UnreadableError` unless it is a whole image."""
    try:
        image = _open(content)
        is_grey = image.mode.partition(";")[0] in _GREY_MODES
        treatments = _treatments(image, content)
        levels = _levels(_open(content)) if _kind_of_values(image) else None
        width, height = _checked_size(image, content)
    except UnreadableError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        raise UnreadableError("damaged or cut short") from error
    return FileFacts((height, width, 1 if is_grey else 3), levels, treatments)


def _treatments(image: Image.Image, content: bytes) -> list[str]:
    treatments = []
    may_be_turned = image.format != "PNG" or b"eXIf" in content  # asking a PNG file would decode it
    if may_be_turned and _orientation(image) != _UPRIGHT:
        treatments.append("turned upright by an EXIF tag")
    if image.has_transparency_data:
        treatments.append("laid on white where transparent")
    if image.mode in ("CMYK", "LAB"):
        treatments.append(f"converted from {image.mode} to RGB")
    if image.format in ("GIF", "TIFF", "WEBP") and getattr(image, "is_animated", False):
        treatments.append("read by the first frame alone")
    if _has_deep_colour(image):
        treatments.append(_DEEP_COLOUR if _brightest(_open(content)) >= _DIM else DIM_DEEP_COLOUR)
    return treatments


def _has_deep_colour(image: Image.Image) -> bool:
    """Whether a file has 16 bits for each of several channels. Pillow reads only the upper 8 of them."""
    tiles = getattr(image, "tile", [])
    return image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in tiles) and image.format != "BMP"


def _brightest(image: Image.Image) -> int:
    return int(np.asarray(image.convert("RGB")).max())


def _kind_of_values(image: Image.Image) -> str | None:
    """The kind of an image's values, if they have more than 8 bits."""
    if image.mode.startswith("I;16"):
        return "16-bit integers"
    return {"I": "integers", "F": "floats"}.get(image.mode)


def _levels(image: Image.Image) -> Levels:
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    return Levels(str(_kind_of_values(image)), float(values.min()), float(values.max()))


def _checked_size(image: Image.Image, content: bytes) -> tuple[int, int]:
    """The upright width and height. Most PNG and JPEG files can be seen to be whole without being decoded."""
    width, height = image.size
    if image.format == "PNG" and b"eXIf" not in content:
        image.verify()
        return width, height
    if image.format in ("JPEG", "MPO") and content.endswith(_JPEG_END):
        is_turned = _orientation(image) in _TURNED
        return (height, width) if is_turned else (width, height)
    return _as_shown(image).size


def decode(content: bytes, whites: Mapping[str, float] | None = None, least_side: int | None = None) -> Image.Image:
    """The image in a file, 8-bit and upright. What is transparent shows white, and an animation its first frame.

    `whites` has the value of white for each kind of values with more than 8 bits. By default it is the image's own.
    With a `least_side`, a JPEG file is decoded at down to an eighth of its size, as long as it is still that large.
    """
    image = _open(content)
    if least_side:
        # A factor that left a part of a pixel over would shift the frame.
        factor = math.gcd(_MOST_DRAFT_FACTOR, *image.size)
        image.draft(None, (max(least_side, image.width // factor), max(least_side, image.height // factor)))
    return _as_shown(image, whites)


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
    if lfs.is_pointer(content):
        return f"{lfs.POINTER}; run `git lfs pull`"
    if content.startswith(b"ftyphe", 4):  # a HEIC file names its type after a four-byte length
        return "HEIC; save it as JPEG"
    return "not an image"


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` would also write all the tags anew, and raises for odd ones that viewers ignore."""
    image.load()  # which turns a TIFF file itself, and drops its tag
    turn = _TURNS.get(_orientation(image))
    return image if turn is None else image.transpose(turn)


def _orientation(image: Image.Image) -> int:
    """The EXIF orientation. An image whose tags cannot be read is shown as it is stored."""
    try:
        with warnings.catch_warnings(action="ignore"):
            orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Pillow's parser raises many kinds
        return _UPRIGHT
    return orientation if orientation in _TURNS else _UPRIGHT


def _as_shown(image: Image.Image, whites: Mapping[str, float] | None = None) -> Image.Image:
    image = _upright(image)
    if kind := _kind_of_values(image):
        # Pillow's own conversion clips, which turns a 16-bit image white.
        white = whites[kind] if whites else _levels(image).white
        return Image.fromarray(to_eight_bits(np.asarray(image), white))
    if image.mode == "LAB":
        return image.convert("RGB")  # Pillow cannot make it grey in one step
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
