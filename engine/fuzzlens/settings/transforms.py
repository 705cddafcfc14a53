"""The parameters of the pixel changes and the warps. Defaults keep the label and, mostly, the α/β constraint."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, Field

from fuzzlens.settings.ladders import ImageShape, between_steps, severity_at
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import Draw, Drawn, Range

_Shift = Annotated[Drawn, Draw(-1, 1, slider=(-0.5, 0.5))]
_Zoom = Annotated[Drawn, Draw(0.1, 10, slider=(0.4, 2))]
_Slant = Annotated[Drawn, Draw(-2, 2, slider=(-1, 1))]
FILL_COLOURS = {"black": "#000000", "white": "#ffffff"}


def read_fill(text: str) -> str:
    fill = text.strip().lower()
    if fill not in ("auto", "reflect", *FILL_COLOURS) and not re.fullmatch("#[0-9a-f]{6}", fill):
        raise ValueError("it must be auto, reflect, black, white, or a colour such as #f0ebdc")
    return fill


_Fill = Annotated[
    str,
    AfterValidator(read_fill),
    Field(
        description="What shows where the image has moved away: reflect, black, white, or a colour such as #f0ebdc. "
        "Auto takes the data's own background if that is plain, and otherwise reflects."
    ),
]


class WarpSettings(MutatorSettings):
    """A mutator that moves the picture.

    A subclass ends with a `fill` field, which is not drawn. It cannot be inherited, since it would then take the first
    place in a spelling such as `rotate:-25..25`.
    """

    kind = "geometric"
    group = "Movement"
    ladder: ClassVar[tuple[float, ...]] = ()  # the size of the movement at severities 0 to 5, if it has severities

    @classmethod
    def drawn_parameters(cls) -> list[str]:
        return [name for name in cls.model_fields if name != "fill"]

    @classmethod
    def has_severity(cls) -> bool:
        return bool(cls.ladder)

    @classmethod
    def size_at(cls, severities: np.ndarray | float) -> np.ndarray:
        return between_steps(cls.ladder, np.asarray(severities))

    @classmethod
    def severity_of(cls, parameters: Mapping[str, Any]) -> np.ndarray:
        return severity_at(cls.ladder, cls.size_of(parameters))

    @classmethod
    def size_of(cls, parameters: Mapping[str, Any]) -> np.ndarray:
        """The size of the movement that these values make, in the unit of the ladder."""
        offsets = [np.asarray(parameters[name]) - neutral for name, neutral in cls.neutral.items()]
        return np.linalg.norm(offsets, axis=0)

    @classmethod
    def parameters_at(cls, severities: np.ndarray, chances: np.ndarray) -> dict[str, np.ndarray]:
        """By default, a movement of the severity's size in any direction. `chances` are uniform from 0 to 1."""
        sizes = cls.size_at(severities)
        direction = 2 * np.pi * chances
        return {"x": sizes * np.cos(direction), "y": sizes * np.sin(direction)}

    def with_default_fill(self, fill: str) -> Self:
        if dict(self)["fill"] != "auto":
            return self
        return self.model_copy(update={"fill": fill})


class ContrastSettings(MutatorSettings):
    """Moves every pixel towards or away from the image's mean grey."""

    name = "contrast"
    title = "Contrast"
    cause = "a change of contrast"
    kind = "pixel"
    group = "Light and colour"
    neutral = {"factor": 1}
    effects = {"factor": ("less contrast", "more contrast")}
    factor: Annotated[Drawn, Draw(-5, 5, slider=(0, 3))] = Range(0.78, 1.25)
    """1 changes nothing; 0 gives flat grey."""


class BrightnessSettings(MutatorSettings):
    """Makes the whole image lighter or darker."""

    name = "brightness"
    title = "Brightness"
    cause = "a change of brightness"
    kind = "pixel"
    group = "Light and colour"
    neutral = {"factor": 1, "offset": 0}
    effects = dict.fromkeys(("factor", "offset"), ("darkening", "brightening"))
    factor: Annotated[Drawn, Draw(0, 10, slider=(0, 3))] = Range(0.85, 1.15)
    """Multiplies every pixel. 1 changes nothing; 0 gives black."""
    offset: Annotated[Drawn, Draw(-1, 1, slider=(-0.5, 0.5))] = Range(-0.04, 0.04)
    """Added afterwards, as a share of the pixel range."""


class BlurSettings(MutatorSettings):
    """Gaussian blur, like a lens out of focus."""

    name = "blur"
    title = "Blur"
    kind = "pixel"
    group = "Blur"
    neutral = {"radius": 0}
    radius: Annotated[Drawn, Draw(0, 20, slider=(0, 3))] = Range(0.3, 0.5)
    """The Gaussian's standard deviation, in pixels."""


class NoiseSettings(MutatorSettings):
    """Sensor grain, or stray black and white pixels."""

    name = "noise"
    title = "Noise"
    kind = "pixel"
    group = "Noise"
    neutral = {"std": 0, "speckle": 0}
    std: Annotated[Drawn, Draw(0, 1, pixels=True, slider=(0, 0.4))] = Range(0.01, 0.05)
    """Standard deviation of the Gaussian grain, as a share of the pixel range."""
    speckle: Annotated[Drawn, Draw(0, 1, slider=(0, 0.2))] = 0
    """The share of pixels turned black or white. Under the α/β constraint, use it with std at 0."""


class TranslateSettings(WarpSettings):
    """Shifts the image."""

    name = "translate"
    title = "Translate"
    cause = "a shift"
    neutral = {"x": 0, "y": 0}
    effects = {"x": ("a shift left", "a shift right"), "y": ("a shift up", "a shift down")}
    ladder = (0, 0.04, 0.08, 0.12, 0.16, 0.2)
    x: _Shift = Range(-0.12, 0.12)
    """Shift to the right, as a share of the width."""
    y: _Shift = Range(-0.12, 0.12)
    """Shift downwards, as a share of the height."""
    fill: _Fill = "auto"

    @classmethod
    def strength_text(cls, severity: float, shape: ImageShape) -> str:
        return f"{cls.size_at(severity):.0%} of the side"


class ScaleSettings(WarpSettings):
    """Stretches or shrinks the image about its centre."""

    name = "scale"
    title = "Scale"
    cause = "stretching or shrinking"
    neutral = {"x": 1, "y": 1}
    effects = {"x": ("narrowing", "widening"), "y": ("flattening", "heightening")}
    ladder = (1, 1.1, 1.2, 1.35, 1.5, 1.7)
    x: _Zoom = Range(0.7, 1.25)
    """Factor on the width. Above 1 enlarges."""
    y: _Zoom = Range(0.7, 1.25)
    """Factor on the height. Above 1 enlarges."""
    fill: _Fill = "auto"

    @classmethod
    def parameters_at(cls, severities: np.ndarray, chances: np.ndarray) -> dict[str, np.ndarray]:
        size = cls.size_at(severities)
        factor = np.where(chances < 0.5, size, 1 / size)
        return {"x": factor, "y": factor}

    @classmethod
    def size_of(cls, parameters: Mapping[str, Any]) -> np.ndarray:
        factors = np.array([parameters["x"], parameters["y"]], float)
        return np.maximum(factors, 1 / factors).max(0)

    @classmethod
    def strength_text(cls, severity: float, shape: ImageShape) -> str:
        return f"{cls.size_at(severity):.3g}× larger or smaller"


class ShearSettings(WarpSettings):
    """Slants the image, like italics."""

    name = "shear"
    title = "Shear"
    cause = "shearing"
    neutral = {"x": 0, "y": 0}
    effects = {"x": ("a slant left", "a slant right"), "y": ("a slope down", "a slope up")}
    ladder = (0, 0.1, 0.2, 0.3, 0.45, 0.6)
    x: _Slant = Range(-0.35, 0.35)
    """Pixels moved left for each pixel below the centre."""
    y: _Slant = Range(-0.2, 0.2)
    """Pixels moved up for each pixel right of the centre."""
    fill: _Fill = "auto"

    @classmethod
    def strength_text(cls, severity: float, shape: ImageShape) -> str:
        return f"a slant of {np.degrees(np.arctan(cls.size_at(severity))):.0f}°"


class RotateSettings(WarpSettings):
    """Turns the image about its centre."""

    name = "rotate"
    title = "Rotate"
    cause = "a turn"
    neutral = {"angle": 0}
    effects = {"angle": ("a clockwise turn", "an anticlockwise turn")}
    ladder = (0, 5, 10, 15, 25, 35)
    angle: Annotated[Drawn, Draw(-360, 360, slider=(-180, 180))] = Range(-25, 25)
    """Degrees anticlockwise. A half turn makes a 6 a 9."""
    fill: _Fill = "auto"

    @classmethod
    def parameters_at(cls, severities: np.ndarray, chances: np.ndarray) -> dict[str, np.ndarray]:
        size = cls.size_at(severities)
        return {"angle": np.where(chances < 0.5, size, -size)}

    @classmethod
    def strength_text(cls, severity: float, shape: ImageShape) -> str:
        return f"{cls.size_at(severity):.3g}°"
