"""Loading a scorecard's model and images, and describing them for the store."""

from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest
from fuzzlens.data import ImageSet, labels
from fuzzlens.data.class_lists import are_same_classes
from fuzzlens.mutators import choose_fill
from fuzzlens.mutators.functions import function_facts
from fuzzlens.records import Fact
from fuzzlens.runs.scorecards import Condition, ScorecardSetup
from fuzzlens.settings.conditions import graded_mutator, known_members, strength_text
from fuzzlens.settings.functions import function_hashes
from fuzzlens.settings.scorecard import SEVERITIES, ScorecardSettings, SweepSettings
from fuzzlens.text import distinct, plural

NO_LABELS = (
    "The images have no labels, so this scorecard gives no accuracy. It shows how often the model's answer differs "
    "from its answer for the clean image."
)
_IMAGES_FOR_FILL = 32
_IMAGENET_CLASSES = 1000
_WARP_PHRASES = {"translate": "translation", "rotate": "rotation", "scale": "scaling"}


@dataclass(frozen=True)
class ScorecardInputs:
    """A scorecard's model and data. `rows` are those of the images to measure, in a random order."""

    tested: ModelUnderTest
    rows: np.ndarray
    setup: ScorecardSetup

    @classmethod
    def open(cls, settings: ScorecardSettings, supplied: InMemoryInputs) -> "ScorecardInputs":
        tested = ModelUnderTest.open_for_answers(settings.for_loading(), supplied)
        data = tested.data
        rows, fill = draw_sample(settings, data)
        setup = ScorecardSetup(
            device=tested.model.device.type,
            batch_size=tested.batch_size,
            image_shape=data.shape,
            images=len(rows),
            classes=tested.model.classes,
            class_names=distinct(data.class_names),
            is_labelled=data.labels is not None,
            is_imagenet=_are_imagenet_classes(data.class_names),
            conditions=[describe_condition(name, data.shape) for name in settings.conditions],
            fill=fill,
            hashes={"model": tested.model.network.digest, "data": data.digest, **condition_hashes(settings, data)},
            versions=package_versions(),
        )
        return cls(tested, rows, setup)

    def facts(self, settings: ScorecardSettings) -> list[Fact]:
        """The account of what is tested."""
        facts = [fact for fact in self.tested.facts if fact.text != labels.NO_LABELS]
        if not self.setup.is_labelled:
            facts.append(Fact("Labels", NO_LABELS, doubtful=True))
        return facts + sample_facts(settings, self.setup, available=len(self.tested.data))


def draw_sample(settings: SweepSettings, data: ImageSet) -> tuple[np.ndarray, str]:
    """The rows of the images to measure, and the fill behind their warps."""
    # Data is often sorted by class. In a random order, the images that are done so far are a fair sample.
    shuffled = np.random.default_rng(settings.random_seed).permutation(len(data))
    fill = settings.fill
    if fill == "auto":
        fill = choose_fill(data.images[shuffled[:_IMAGES_FOR_FILL]])
    return shuffled[: settings.images], fill


def sample_facts(settings: SweepSettings, setup: ScorecardSetup, available: int) -> list[Fact]:
    """The account of which of the `available` images are measured, and of how they are changed."""
    height, width, _ = setup.image_shape
    drawn = f"{plural(setup.images, 'image')} of {available:,}, in a random order"
    facts = [Fact("Sample", f"{drawn}, changed at {height}×{width} pixels.")]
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


def describe_condition(name: str, image_shape: tuple[int, int, int]) -> Condition:
    mutator = graded_mutator(name)
    return Condition(
        name=name,
        title=mutator.title,
        phrase=_WARP_PHRASES.get(name) or mutator.cause or mutator.title,
        group=mutator.group,
        strengths=[strength_text(name, severity, image_shape) for severity in SEVERITIES],
    )


def _are_imagenet_classes(names: tuple[str, ...]) -> bool:
    if len(names) != _IMAGENET_CLASSES:
        return False
    imagenet = labels.Classes(_IMAGENET_CLASSES, labels.imagenet_names()).titles
    return are_same_classes(names, imagenet)
