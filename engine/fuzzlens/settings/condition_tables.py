"""Each condition's parameters, at each severity.

For the 15 common corruptions, the `small` and `large` tables are those of CIFAR-10-C and ImageNet-C (Hendrycks and
Dietterich, 2019). Stored findings are replayed from their severities, so a change to a table needs a migration.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np

from fuzzlens.settings.ladders import (
    DIGIT_SIDE,
    LARGE_SIDE,
    MAX_SEVERITY,
    SMALL_SIDE,
    ImageShape,
    Ladder,
    at_any_size,
    between_steps,
    has_published_table,
    is_digit_sized,
)
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import Draw, Drawn, Range

UNCOMPRESSED = 101  # stands for the image itself, one step above JPEG's best quality


class ConditionSettings(MutatorSettings):
    """A mutator whose `ladders` turn one severity into its parameters.

    Attributes:
        strength: a format for the values of its ladders, in words that a user can judge.
    """

    kind = "condition"
    neutral = {"severity": 0}
    strength: ClassVar[str]
    ladders: ClassVar[dict[str, Ladder]]
    severity: Annotated[Drawn, Draw(0, MAX_SEVERITY)] = Range(0.5, 3)
    """From 0, which changes nothing, to 5, which is severe."""

    @classmethod
    def effect(cls, parameters: Mapping[str, float]) -> str:
        return cls.cause

    def steps(self, shape: ImageShape) -> dict[str, np.ndarray]:
        """Each ladder's values at severities 0 to 5, for images of this shape."""
        return {name: ladder.steps(shape) for name, ladder in self.ladders.items()}

    def values_at(self, severities: np.ndarray, shape: ImageShape) -> dict[str, np.ndarray]:
        """Each ladder's value at each of these severities."""
        return {name: between_steps(steps, severities) for name, steps in self.steps(shape).items()}

    @classmethod
    def strength_text(cls, severity: float, shape: ImageShape) -> str:
        return cls().own_strength_text(severity, shape)

    def own_strength_text(self, severity: float, shape: ImageShape) -> str:
        """Like `strength_text`, by this object's own tables."""
        return self._in_words(self.values_at(np.array(severity), shape))

    def _in_words(self, values: dict[str, np.ndarray]) -> str:
        return self.strength.format(**values)


class UnevenConditionSettings(ConditionSettings):
    """A condition whose published severities do not always grow, or cease to when they are scaled to another size.

    Attributes:
        rising: the ladders that take the place of those in `ladders`, at every size for which none is published.
    """

    rising: ClassVar[dict[str, Ladder]] = {}
    tables: Literal["rising", "published"] = "rising"
    """At sizes other than 32 and 224 pixels: strengths that rise with the severity, or the published ones, scaled."""

    @classmethod
    def drawn_parameters(cls) -> list[str]:
        return ["severity"]

    def rises_at(self, shape: ImageShape) -> bool:
        return self.tables == "rising" and not has_published_table(shape)

    def steps(self, shape: ImageShape) -> dict[str, np.ndarray]:
        if not self.rises_at(shape):
            return super().steps(shape)
        # In a smaller image, lengths would shrink to fractions of a pixel, which change nothing.
        side = max(min(shape[:2]), DIGIT_SIDE if is_digit_sized(shape) else SMALL_SIDE)
        return {name: ladder.steps((side, side, shape[2])) for name, ladder in (self.ladders | self.rising).items()}


class GaussianNoiseSettings(ConditionSettings):
    """Even grain, as from a warm sensor."""

    name = "gaussian_noise"
    title = "Gaussian noise"
    group = "Noise"
    cause = "Gaussian noise"
    strength = "σ = {sigma:.2g}"
    ladders = {
        "sigma": Ladder(
            0,
            digits=(0.1, 0.2, 0.3, 0.4, 0.5),
            small=(0.04, 0.06, 0.08, 0.09, 0.1),
            large=(0.08, 0.12, 0.18, 0.26, 0.38),
        )
    }


def _grain(*photons: float) -> tuple[float, ...]:
    """The standard deviation of white, when it is made of so many photons. Unlike their number, it starts at 0."""
    return tuple(count**-0.5 for count in photons)


class ShotNoiseSettings(ConditionSettings):
    """Grain that grows with the light, as when few photons reach the sensor."""

    name = "shot_noise"
    title = "Shot noise"
    group = "Noise"
    cause = "shot noise"
    ladders = {
        "grain": Ladder(
            0,
            digits=_grain(8, 3, 1.5, 0.8, 0.5),
            small=_grain(500, 250, 100, 75, 50),
            large=_grain(60, 25, 12, 5, 3),
        )
    }

    def _in_words(self, values: dict[str, np.ndarray]) -> str:
        photons = values["grain"] ** -2
        count = f"{photons:,.0f}" if photons >= 100 else f"{photons:.3g}"
        return f"{count} photons at white"


class ImpulseNoiseSettings(ConditionSettings):
    """Single values stuck at black or white, as after bit errors."""

    name = "impulse_noise"
    title = "Impulse noise"
    group = "Noise"
    cause = "impulse noise"
    strength = "{share:.0%} of values"
    ladders = {
        "share": Ladder(
            0,
            digits=(0.03, 0.08, 0.15, 0.23, 0.32),
            small=(0.01, 0.02, 0.03, 0.05, 0.07),
            large=(0.03, 0.06, 0.09, 0.17, 0.27),
        )
    }


class DefocusBlurSettings(UnevenConditionSettings):
    """A lens that is focused elsewhere."""

    name = "defocus_blur"
    title = "Defocus blur"
    group = "Blur"
    cause = "defocus blur"
    strength = "radius {radius:.3g} px"
    ladders = {
        "radius": Ladder(
            0, digits=(1.5, 2.25, 3, 3.75, 4.5), small=(0.3, 0.4, 0.5, 1, 1.5), large=(3, 4, 6, 8, 10), is_length=True
        ),
        "smoothing": Ladder(
            0, digits=(0.5, 0.5, 0.5, 0.5, 0.5), small=(0.4, 0.5, 0.6, 0.2, 0.1), large=(0.1, 0.5, 0.5, 0.5, 0.5)
        ),
    }


class GlassBlurSettings(UnevenConditionSettings):
    """A view through frosted glass."""

    name = "glass_blur"
    title = "Glass blur"
    group = "Blur"
    cause = "glass blur"
    strength = "σ = {sigma:.2g} px, {rounds:.2g} × {reach:.2g} px"
    ladders = {
        "sigma": Ladder(
            0,
            digits=(0.4, 0.5, 0.8, 0.8, 0.8),
            small=(0.05, 0.25, 0.4, 0.25, 0.4),
            large=(0.7, 0.9, 1, 1.1, 1.5),
            is_length=True,
        ),
        "reach": Ladder(None, digits=(1, 1, 1, 2, 2), small=(1, 1, 1, 1, 1), large=(1, 2, 2, 3, 4), is_length=True),
        "rounds": Ladder(0, digits=(1, 2, 2, 1, 2), small=(1, 1, 1, 2, 2), large=(2, 1, 3, 2, 2)),
        "spread": at_any_size(1, (1, 1, 1, 1, 1)),  # how much of its way each pixel is moved
    }
    rising = {
        "sigma": replace(ladders["sigma"], digits=(0.4, 0.5, 0.6, 0.7, 0.8), small=(0.05, 0.15, 0.25, 0.33, 0.4)),
        "reach": Ladder(None, digits=(2,) * 5, small=(1,) * 5, large=(4,) * 5, is_length=True),
        "rounds": at_any_size(0, (2,) * 5),
        "spread": at_any_size(0, (0.1, 0.22, 0.4, 0.65, 1)),
    }

    def _in_words(self, values: dict[str, np.ndarray]) -> str:
        return self.strength.format(**values | {"reach": values["reach"] * values["spread"]})

    def steps(self, shape: ImageShape) -> dict[str, np.ndarray]:
        steps = super().steps(shape)
        return steps | {"reach": steps["reach"].round().clip(min=1), "rounds": steps["rounds"].round()}


class MotionBlurSettings(UnevenConditionSettings):
    """A camera or a subject that moved during the exposure."""

    name = "motion_blur"
    title = "Motion blur"
    group = "Blur"
    cause = "motion blur"
    strength = "σ = {sigma:.3g} px"
    ladders = {
        "radius": Ladder(
            None, digits=(4, 4, 5, 5, 6), small=(6, 6, 6, 8, 9), large=(10, 15, 15, 15, 20), is_length=True
        ),
        "sigma": Ladder(
            0, digits=(1.5, 2.5, 3.5, 4.5, 6), small=(1, 1.5, 2, 2, 2.5), large=(3, 5, 8, 12, 15), is_length=True
        ),
    }
    rising = {"sigma": replace(ladders["sigma"], small=(1, 1.5, 1.85, 2.15, 2.5))}


class ZoomBlurSettings(ConditionSettings):
    """A camera that moved towards its subject."""

    name = "zoom_blur"
    title = "Zoom blur"
    group = "Blur"
    cause = "zoom blur"
    strength = "up to {zoom:.2f}×"
    ladders = {
        "zoom": Ladder(
            1,
            digits=(1.2, 1.4, 1.6, 1.9, 2.2),
            small=(1.06, 1.11, 1.15, 1.2, 1.25),
            large=(1.11, 1.15, 1.2, 1.24, 1.3),
        ),
        "copies": Ladder(1, digits=(11, 11, 11, 11, 13), small=(7, 12, 16, 21, 26), large=(12, 16, 11, 13, 11)),
    }


class SnowSettings(UnevenConditionSettings):
    """Falling snow, and a whitened scene."""

    name = "snow"
    title = "Snow"
    group = "Weather"
    cause = "snow"
    strength = "{whitening:.0%} whitened"
    ladders = {
        # Flakes are where noise of this mean and spread, enlarged to their size, passes the threshold.
        "mean": Ladder(
            0, digits=(0.1, 0.15, 0.2, 0.25, 0.3), small=(0.1, 0.1, 0.15, 0.25, 0.3), large=(0.1, 0.2, 0.55, 0.55, 0.55)
        ),
        "spread": Ladder(
            0, digits=(0.3, 0.3, 0.3, 0.3, 0.3), small=(0.2, 0.2, 0.3, 0.3, 0.3), large=(0.3, 0.3, 0.3, 0.3, 0.3)
        ),
        "size": Ladder(
            None,
            digits=(1.5, 1.5, 1.75, 2, 2),
            small=(1, 1, 1.75, 2.25, 1.25),
            large=(3, 2, 4, 4.5, 2.5),
            is_length=True,
        ),
        "threshold": Ladder(
            None,
            digits=(0.5, 0.5, 0.5, 0.5, 0.5),
            small=(0.6, 0.5, 0.55, 0.6, 0.65),
            large=(0.5, 0.5, 0.9, 0.85, 0.85),
        ),
        # They fall in streaks, as under motion blur.
        "radius": Ladder(
            None, digits=(3, 3, 3, 3, 3), small=(8, 10, 10, 12, 14), large=(10, 12, 12, 12, 12), is_length=True
        ),
        "sigma": Ladder(None, digits=(2, 2, 2, 2, 2), small=(3, 4, 4, 6, 12), large=(4, 4, 8, 8, 12), is_length=True),
        "whitening": Ladder(
            0,
            digits=(0.1, 0.2, 0.3, 0.4, 0.5),
            small=(0.05, 0.1, 0.1, 0.15, 0.2),
            large=(0.2, 0.3, 0.3, 0.35, 0.45),
        ),
    }
    # One pattern of flakes at every severity, of which more and more pass the threshold.
    rising = {
        "mean": replace(ladders["mean"], small=(0.05, 0.12, 0.18, 0.24, 0.3), large=(0.4, 0.45, 0.49, 0.52, 0.55)),
        "spread": at_any_size(0, (0.3,) * 5),
        "size": replace(ladders["size"], small=(1.25,) * 5, large=(2.5,) * 5),
        "threshold": replace(ladders["threshold"], small=(0.65,) * 5, large=(0.85,) * 5),
        "whitening": replace(
            ladders["whitening"], small=(0.05, 0.085, 0.12, 0.16, 0.2), large=(0.2, 0.26, 0.32, 0.38, 0.45)
        ),
    }


class FrostSettings(UnevenConditionSettings):
    """Ice crystals on a lens or a window."""

    name = "frost"
    title = "Frost"
    group = "Weather"
    cause = "frost"
    strength = "{image:.0%} image, {frost:.0%} frost"
    ladders = {
        "image": Ladder(
            1, digits=(1, 0.9, 0.8, 0.7, 0.6), small=(1, 1, 0.9, 0.85, 0.75), large=(1, 0.8, 0.7, 0.65, 0.6)
        ),
        "frost": Ladder(
            0, digits=(0.3, 0.45, 0.6, 0.7, 0.8), small=(0.2, 0.3, 0.4, 0.4, 0.45), large=(0.4, 0.6, 0.7, 0.7, 0.75)
        ),
    }
    # The image dims in step with the frost that is added, or the one would undo the other's change of brightness.
    rising = {
        "image": replace(ladders["image"], small=(0.9, 0.86, 0.825, 0.79, 0.75), large=(0.82, 0.76, 0.7, 0.65, 0.6)),
        "frost": replace(ladders["frost"], small=(0.18, 0.25, 0.315, 0.38, 0.45), large=(0.34, 0.45, 0.56, 0.66, 0.75)),
    }


class FogSettings(UnevenConditionSettings):
    """Patchy fog between the camera and the scene."""

    name = "fog"
    title = "Fog"
    group = "Weather"
    cause = "fog"
    strength = "density {density:.2g}"
    ladders = {
        "density": Ladder(0, digits=(0.3, 0.6, 1, 1.5, 2), small=(0.2, 0.5, 0.75, 1, 1.5), large=(1.5, 2, 2.5, 2.5, 3)),
        "decay": Ladder(None, digits=(2, 2, 2, 1.7, 1.5), small=(3, 3, 2.5, 2, 1.75), large=(2, 2, 1.7, 1.5, 1.4)),
    }
    rising = {
        "density": replace(ladders["density"], large=(1.1, 1.5, 1.9, 2.4, 3)),
        "decay": replace(ladders["decay"], large=(1.8, 1.75, 1.7, 1.65, 1.6)),
    }


class GlareSettings(ConditionSettings):
    """Strong light that washes the picture out."""

    name = "glare"
    title = "Glare"
    group = "Light and colour"
    cause = "glare"
    strength = "brightness +{lift:.2g}"
    ladders = {
        "lift": Ladder(
            0, digits=(0.15, 0.3, 0.4, 0.5, 0.6), small=(0.05, 0.1, 0.15, 0.2, 0.3), large=(0.1, 0.2, 0.3, 0.4, 0.5)
        )
    }


class LowContrastSettings(ConditionSettings):
    """A flat, washed-out picture."""

    name = "low_contrast"
    title = "Low contrast"
    group = "Light and colour"
    cause = "low contrast"
    strength = "{contrast:.0%} contrast"
    ladders = {
        "contrast": Ladder(
            1, digits=(0.5, 0.35, 0.25, 0.17, 0.1), small=(0.75, 0.5, 0.4, 0.3, 0.15), large=(0.4, 0.3, 0.2, 0.1, 0.05)
        )
    }


class ElasticTransformSettings(UnevenConditionSettings):
    """Small, uneven stretches, as through hot air or rippled glass."""

    name = "elastic_transform"
    title = "Elastic transform"
    group = "Digital"
    cause = "elastic distortion"
    ladders = {
        # The standard deviation of the ripples along each axis, which the published α and σ come to.
        "shift": Ladder(
            0,
            digits=(0.4, 0.8, 1.1, 1.5, 1.9),
            small=(0, 0.041, 0.217, 0.407, 0.543),
            large=(1.018, 1.323, 1.731, 2.036, 2.443),
            is_length=True,
        ),
        "smoothness": Ladder(
            None,
            digits=(3, 3, 3, 3, 3),
            small=(6.4, 6.4, 1.92, 1.28, 0.96),
            large=(2.24, 2.24, 2.24, 2.24, 2.24),
            is_length=True,
        ),
        # How far a random affine warp may move three points.
        "skew": Ladder(
            0, digits=(0, 0, 0, 0, 0), small=(2.56, 2.24, 1.92, 1.6, 0.96), large=(0, 0, 0, 0, 0), is_length=True
        ),
    }
    rising = {
        "shift": replace(ladders["shift"], small=(0.15, 0.25, 0.35, 0.45, 0.543)),
        "smoothness": replace(ladders["smoothness"], small=(0.96,) * 5),
        "skew": replace(ladders["skew"], small=(0.2, 0.4, 0.6, 0.8, 0.96)),
    }

    def _in_words(self, values: dict[str, np.ndarray]) -> str:
        ripples = f"{values['shift']:.2g} px ripples"
        return f"{ripples}, {values['skew']:.2g} px skew" if values["skew"] else ripples


class PixelateSettings(UnevenConditionSettings):
    """A picture of lower resolution, enlarged again."""

    name = "pixelate"
    title = "Pixelate"
    group = "Digital"
    cause = "pixelation"
    strength = "{resolution:.0%} resolution"
    ladders = {
        "resolution": Ladder(
            1,
            digits=(0.6, 0.45, 0.36, 0.29, 0.22),
            small=(0.95, 0.9, 0.85, 0.75, 0.65),
            large=(0.6, 0.5, 0.4, 0.3, 0.25),
        )
    }

    def steps(self, shape: ImageShape) -> dict[str, np.ndarray]:
        resolution = super().steps(shape)["resolution"]
        # A block's side is a length, so beyond the large table it grows with the image.
        enlargement = max(1, min(shape[:2]) / LARGE_SIDE)
        resolution[1:] /= enlargement
        return {"resolution": resolution}


class JpegCompressionSettings(ConditionSettings):
    """The blocks and ringing of a heavily compressed JPEG."""

    name = "jpeg_compression"
    title = "JPEG compression"
    group = "Digital"
    cause = "JPEG compression"
    strength = "quality {quality:.0f}"
    on_host = True
    ladders = {
        "quality": Ladder(UNCOMPRESSED, digits=(15, 8, 5, 3, 1), small=(80, 65, 58, 50, 40), large=(25, 18, 15, 10, 7))
    }

    def steps(self, shape: ImageShape) -> dict[str, np.ndarray]:
        return {"quality": super().steps(shape)["quality"].round()}


class LowLightSettings(ConditionSettings):
    """A dark scene, with the sensor noise that comes with it."""

    name = "low_light"
    title = "Low light"
    group = "Light and colour"
    cause = "low light"
    strength = "{gain:.0%} brightness"
    ladders = {
        "gain": at_any_size(1, (0.6, 0.45, 0.32, 0.22, 0.14)),
        "grain": Ladder(
            0,
            digits=(0.04, 0.05, 0.06, 0.07, 0.08),
            small=(0.015, 0.02, 0.025, 0.03, 0.035),
            large=(0.03, 0.04, 0.05, 0.06, 0.07),
        ),
    }


class ColourCastSettings(ConditionSettings):
    """Coloured light, or a wrong white balance. A grey image gets the change of tone alone."""

    name = "colour_cast"
    title = "Colour cast"
    group = "Light and colour"
    needs_colour = True
    cause = "a colour cast"
    strength = "{filter:.0%} tint"
    ladders = {
        "filter": at_any_size(0, (0.1, 0.2, 0.3, 0.42, 0.55)),
        "veil": Ladder(
            0,
            digits=(0.15, 0.3, 0.45, 0.57, 0.7),
            small=(0.02, 0.04, 0.06, 0.08, 0.1),
            large=(0.02, 0.04, 0.06, 0.08, 0.1),
        ),
    }


class ShadowSettings(ConditionSettings):
    """The edge of a shadow across the picture."""

    name = "shadow"
    title = "Shadow"
    group = "Light and colour"
    cause = "a shadow"
    strength = "{depth:.0%} darker"
    ladders = {"depth": at_any_size(0, (0.3, 0.45, 0.6, 0.75, 0.88))}


class CutoutSettings(ConditionSettings):
    """A grey square that hides part of the picture."""

    name = "cutout"
    title = "Cutout"
    group = "Digital"
    cause = "a hidden patch"
    strength = "{side:.0%} of the side"
    ladders = {
        "side": Ladder(
            0, digits=(0.15, 0.22, 0.3, 0.37, 0.45), small=(0.2, 0.3, 0.4, 0.5, 0.6), large=(0.2, 0.3, 0.4, 0.5, 0.6)
        )
    }
