"""Drawing the images of a scorecard or a diff, and describing them and their conditions for the store."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from fuzzlens.data import ImageSet
from fuzzlens.mutators import choose_fill
from fuzzlens.mutators.functions import function_facts
from fuzzlens.records import Fact
from fuzzlens.settings.conditions import graded_mutator, known_members, strength_text
from fuzzlens.settings.mutators import function_hashes
from fuzzlens.stats.accuracy import CleanSample, clean_sample
from fuzzlens.sweep.settings import SEVERITIES, SweepSettings
from fuzzlens.sweep.store import SweepSetup, SweptCondition
from fuzzlens.text import plural

_IMAGES_FOR_FILL = 32
_WARP_PHRASES = {"translate": "translation", "rotate": "rotation", "scale": "scaling"}


@dataclass(frozen=True)
class SweepSample:
    """The `rows` of the images that go through the conditions, and the `fill` behind their warps.

    The `clean_rows` are those of `clean`, and are read unchanged beforehand. With no conditions, `rows` has them.
    """

    rows: np.ndarray
    fill: str
    clean: CleanSample
    clean_rows: np.ndarray

    @property
    def of_setup(self) -> dict[str, Any]:
        """What a `SweepSetup` keeps of it."""
        return {
            "images": len(self.rows),
            "fill": self.fill,
            "clean_images": len(self.clean_rows),
            "fair_images": self.clean.fair,
            "all_images": self.clean.all_images,
            "tables": "rising",
        }


def draw_sample(settings: SweepSettings, data: ImageSet, rows: np.ndarray, *, reads_clean: bool = True) -> SweepSample:
    """Those of `rows` whose images are to be measured."""
    # Data is often sorted by class. In a random order, the images that are done so far are a fair sample.
    shuffled = np.random.default_rng(settings.random_seed).permutation(rows)
    fill = settings.fill
    if fill == "auto":
        fill = choose_fill(data.images[shuffled[:_IMAGES_FOR_FILL]])
    drawn = shuffled[: settings.images]
    clean = clean_sample(None if data.labels is None else data.labels[rows], len(rows), at_least=len(drawn))
    if not settings.conditions:
        return SweepSample(rows[clean.rows], fill, clean, clean_rows=rows[:0])
    return SweepSample(drawn, fill, clean, rows[clean.rows] if reads_clean else rows[:0])


def sample_facts(settings: SweepSettings, setup: SweepSetup, available: int) -> list[Fact]:
    """The account of which of the `available` images are measured, and of how they are changed."""
    height, width, _ = setup.image_shape
    text = f"{plural(setup.images, 'image')} of {available:,}, in a random order"
    text += f", changed at {height}×{width} pixels." if setup.conditions else ", unchanged."
    if setup.clean_images > setup.images:
        text += f" The figures for the clean images rest on {setup.clean_images:,}."
    facts = [Fact("Sample", text)]
    if settings.images and settings.images > available:
        text = f"{settings.images:,} images were asked for, and the data has only {available:,}."
        facts.append(Fact("Sample", text, doubtful=True))
    if any(graded_mutator(name).kind == "geometric" for name in settings.conditions):
        origin = "chosen from the data" if settings.fill == "auto" else "as given"
        facts.append(Fact("Fill", f"Behind a warp, the fill is {setup.fill}, {origin}."))
    return facts + function_facts(known_members(settings.conditions), setup.image_shape)


def condition_hashes(settings: SweepSettings, data: ImageSet) -> dict[str, str]:
    """A hash for each condition that is a user's function. Raises if one does not work on the data's images."""
    members = known_members(settings.conditions)
    function_facts(members, data.shape)
    return function_hashes(members)


def package_versions() -> dict[str, str]:
    return {package: version(package) for package in ("fuzzlens", "torch", "numpy")}


def describe_condition(name: str, image_shape: tuple[int, int, int]) -> SweptCondition:
    mutator = graded_mutator(name)
    return SweptCondition(
        name=name,
        title=mutator.title,
        phrase=_WARP_PHRASES.get(name) or mutator.cause or mutator.title,
        group=mutator.group,
        strengths=[strength_text(name, severity, image_shape) for severity in SEVERITIES],
    )
