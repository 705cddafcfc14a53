"""The mutators' parameters. Defaults are mild enough to keep the label and, mostly, the α/β constraint."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field

from fuzzlens.settings.base import Component
from fuzzlens.settings.ladders import ImageShape, between_steps, severity_at
from fuzzlens.settings.numbers import Draw, Drawn, Range

_Shift = Annotated[Drawn, Draw(-1, 1, slider=(-0.5, 0.5))]
_Zoom = Annotated[Drawn, Draw(0.1, 10, slider=(0.4, 2))]
_Slant = Annotated[Drawn, Draw(-2, 2, slider=(-1, 1))]

MutatorKind = Literal["pixel", "geometric", "condition", "gradient", "query"]

FILL_COLOURS = {"black": "#000000", "white": "#ffffff"}

# The order in which forms show the groups.
MUTATOR_GROUPS = ("Noise", "Blur", "Weather", "Light and colour", "Digital", "Movement", "Attacks", "Other")

# The order is part of a campaign's random draws, and presets that name no mutator use this list. Never change it.
DEFAULT_MUTATORS = ("contrast", "brightness", "blur", "noise", "translate", "scale", "shear", "rotate")


class MutatorSettings(Component):
    """The parameters of one mutator. Each is a value, a list or a range, from which every image draws its own."""

    family = "mutator"
    kind: ClassVar[MutatorKind] = "pixel"
    group: ClassVar[str] = "Other"  # its heading in forms
    on_host: ClassVar[bool] = False  # whether it takes images off the device, and so waits for it
    seeks_least_change: ClassVar[bool] = False  # whether its parameters only cap a change that it makes small
    needs_colour: ClassVar[bool] = False  # whether it makes sense only on colour images
    neutral: ClassVar[dict[str, float]] = {}  # the values at which it changes nothing; Shrink moves towards them
    cause: ClassVar[str] = ""  # its name as it reads after "under", if its title does not
    effects: ClassVar[dict[str, tuple[str, str]]] = {}  # in words, what a parameter does below and above neutral

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Like any component's, and a function or a transform is a mutator too."""
        if callable(value) and not isinstance(value, MutatorSettings):
            from fuzzlens.settings.functions import add_mutator  # here, because it builds on this module

            value = add_mutator(value)
        return super().parse(value)

    @classmethod
    def parse_stored(cls, value: Any) -> Self:
        settings = super().parse_stored(value)
        if "fill" in settings.model_fields_set:
            return settings
        return settings.with_default_fill("black")  # a run that stored no fill was made with black

    @classmethod
    def drawn_parameters(cls) -> list[str]:
        """The parameters that each image has its own value of, and that a lineage records."""
        return list(cls.model_fields)

    @classmethod
    def changes_reference(cls) -> bool:
        """Whether it is applied to the reference too, so that its own parameters bound it and not the constraint."""
        return cls.kind in ("geometric", "condition")

    @classmethod
    def is_attack(cls) -> bool:
        """Whether it consults the model: its gradient or, if its kind is `query`, only its answers."""
        return cls.kind in ("gradient", "query")

    @classmethod
    def has_severity(cls) -> bool:
        """Whether one number from 0 to 5 can set its strength."""
        return "severity" in cls.model_fields

    @classmethod
    def severity_of(cls, parameters: Mapping[str, Any]) -> np.ndarray:
        """The severity of these values, which are numbers or arrays. Only a mutator that `has_severity` knows it."""
        return np.asarray(parameters["severity"])

    @classmethod
    def strength_text(cls, severity: float, shape: ImageShape) -> str:
        """What a severity comes to on images of this shape."""
        return f"severity {severity:g}"

    @classmethod
    def effect(cls, parameters: Mapping[str, float]) -> str:
        """In words, the largest thing that these values do."""
        if not cls.effects:
            return f"{cls.title} noise" if cls.is_attack() else cls.title.lower()
        offsets = {key: parameters[key] - cls.neutral[key] for key in cls.effects}
        largest = max(offsets, key=lambda key: abs(offsets[key]))
        below, above = cls.effects[largest]
        return above if offsets[largest] > 0 else below

    @classmethod
    def weakened(cls, parameters: Mapping[str, float], strength: float) -> dict[str, float]:
        """These values at a share of their distance from neutral."""
        weakened = dict(parameters)
        if strength < 1:
            for key, neutral in cls.neutral.items():
                weakened[key] = round(neutral + strength * (parameters[key] - neutral), 4)
        return weakened

    def with_default_fill(self, fill: str) -> Self:
        """These settings with `fill` in place of `auto`, if they are a warp's."""
        return self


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
        """Each image's parameters at its severity. Its chance, uniform on [0, 1), picks the direction."""
        raise NotImplementedError

    def with_default_fill(self, fill: str) -> Self:
        if dict(self)["fill"] != "auto":
            return self
        return self.model_copy(update={"fill": fill})


def _in_any_direction(sizes: np.ndarray, chances: np.ndarray) -> dict[str, np.ndarray]:
    direction = 2 * np.pi * chances
    return {"x": sizes * np.cos(direction), "y": sizes * np.sin(direction)}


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
    def parameters_at(cls, severities: np.ndarray, chances: np.ndarray) -> dict[str, np.ndarray]:
        return _in_any_direction(cls.size_at(severities), chances)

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
    def parameters_at(cls, severities: np.ndarray, chances: np.ndarray) -> dict[str, np.ndarray]:
        return _in_any_direction(cls.size_at(severities), chances)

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


def default_mutators() -> tuple[MutatorSettings, ...]:
    return tuple(map(MutatorSettings.parse, DEFAULT_MUTATORS))


def mutators_of(*kinds: str) -> tuple[MutatorSettings, ...]:
    """Every mutator of these kinds, with its defaults."""
    return tuple(member() for member in MutatorSettings.members.values() if member.kind in kinds)
