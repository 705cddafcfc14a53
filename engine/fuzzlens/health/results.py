"""What a health check gives: plain records for the terminal, the Models page and Python callers."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from fuzzlens.campaign.presets import survey_of
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.records import Check, Fact, Layer

_FIRST_CAMPAIGN_SECONDS = 60
_READINGS_PER_SEED = 120  # a search is about half as fast as plain reading, so each seed gets about sixty tries


@dataclass(frozen=True)
class LabelGroup:
    """The images of one folder or label.

    Attributes:
        target: the label's class, −1 if it is left out, or None if nothing says.
        mostly: the class that the model most often takes its images for.
        share: the share of its images that the model takes for that class.
    """

    label: str
    images: int
    target: int | None
    mostly: int
    share: float


@dataclass(frozen=True)
class ShownImage:
    """One sampled image as the model sees it, with the model's answer."""

    image: np.ndarray  # uint8 H×W×C, in the model's size and colours
    label: str | None
    prediction: int
    wrong: bool


@dataclass(frozen=True)
class RefereeSummary:
    """What a health check found out about the referee.

    Attributes:
        state: `ready`; `unlearnt` if it can be learnt and has not been; `impossible` if it cannot be learnt from these
            images; or `unreachable` if its backbone could not be downloaded.
        images: how many held-out images it was measured on, or how many it would learn from.
        accuracy: on those images.
        confirms: by class name, the share of the class's held-out images that it confirms.
        unjudged: the names of the data's classes whose findings would stay unchecked.
        needs_download: whether learning it would download its backbone.
    """

    state: Literal["ready", "unlearnt", "impossible", "unreachable"]
    images: int = 0
    accuracy: float | None = None
    confirms: dict[str, float] = field(default_factory=dict)
    unjudged: list[str] = field(default_factory=list)
    needs_download: bool = False


@dataclass(frozen=True)
class Health:
    """The result of a health check.

    Attributes:
        usable_images: those that a run may test: neither left out by the mapping, nor trained on by a repair.
        accuracy: on `sampled` of the data's `images`. None if they have no labels.
        balanced_accuracy: the mean of the accuracies in `classes`.
        classes: for each class that has images, its name as `class`, its `images` and its `accuracy`.
        dead: the names of the neurons that never varied over the sample.
        speed: images read in a second.
        shape: the height, width and channels that the model is given.
        skipped: a line for each file that was left out, with the reason.
        notes: the doubtful part of the account.
        fix: the settings that would put right how the model is fed, or the order of its class names.
        likely_mapping: the `label=class` pairs that would move labels to the classes that the model takes them for.
        tested: the account of the model, the data and the referee.
        referee: None if there is none.
    """

    checks: list[Check]
    images: int = 0
    usable_images: int = 0
    sampled: int = 0
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    classes: list[dict[str, Any]] = field(default_factory=list)
    neurons: int = 0
    dead: list[str] = field(default_factory=list)
    gradients: bool = False
    speed: float = 0.0
    shape: tuple[int, ...] = ()
    class_names: list[str] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)
    groups: list[LabelGroup] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    fix: dict[str, str] = field(default_factory=dict)
    likely_mapping: list[str] = field(default_factory=list)
    views: list[ShownImage] = field(default_factory=list)
    tested: list[Fact] = field(default_factory=list)
    referee: RefereeSummary | None = None

    @property
    def warnings(self) -> list[str]:
        """All that is doubtful, a sentence or two each: the notes, and each check that is not good."""
        doubtful_checks = [check for check in self.checks if check.status != "good"]
        return [*self.notes, *(check.sentence for check in doubtful_checks)]

    @property
    def fault(self) -> Check | None:
        """The first check that would keep any campaign from starting."""
        return next((check for check in self.checks if check.status == "fault"), None)

    @property
    def corrections(self) -> dict[str, Any]:
        """`fix`, with the `likely_mapping` unless reordered class names do its work."""
        if self.likely_mapping and "classes" not in self.fix:
            return {**self.fix, "mapping": tuple(self.likely_mapping)}
        return dict(self.fix)

    def seeds_for(self, seconds: float) -> int:
        """As many seeds as a search of this length can try about sixty times each."""
        return min(int(np.clip(self.speed * seconds / _READINGS_PER_SEED, 16, 500)), self.usable_images or 1)

    @property
    def can_learn_referee(self) -> bool:
        return self.referee is None or self.referee.state != "impossible"

    def first_campaign(self, settings: CampaignSettings) -> CampaignSettings:
        """A minute of the survey strategy."""
        seconds = _FIRST_CAMPAIGN_SECONDS
        seeds = self.seeds_for(seconds)
        return survey_of(settings, can_learn_referee=self.can_learn_referee, seconds=seconds, seeds=seeds)
