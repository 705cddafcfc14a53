"""Each kind of step that the engine takes, as a small piece of work whose result can be compared between devices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.search.inputs import CampaignInputs, open_tested
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.coverage import Tracker
from fuzzlens.gan.image_spec import ImageSpec
from fuzzlens.gan.learning import Learning, RealImages
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.outputs import lead
from fuzzlens.models.pixels import to_device
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.progress import silent
from fuzzlens.scorecards.job import ScorecardJob
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.mutators import mutators_of
from fuzzlens.settings.strategies import STRATEGY_ORDER
from fuzzlens.training.job import seeded

_IMAGES = 32
_ATTACKED_IMAGES = 8
_CRITERIA = ("nc", "kmnc:100", "nbc", "snac", "tknc", "tway_dense", "nlc", "novelty")


class ModelsOnDevice:
    """Bundled models and a few of their images, on one device."""

    def __init__(self, device: str) -> None:
        self.device = device

    def _open(self, model: str, data: str) -> ModelUnderTest:
        settings = CampaignSettings.build({"model": model, "data": data, "device": self.device})
        return open_tested(settings, InMemoryInputs(), settings.tracked)

    @cached_property
    def digits(self) -> ModelUnderTest:
        return self._open("lenet5", "mnist:test")

    @cached_property
    def colour(self) -> ModelUnderTest:
        return self._open("vgg11-slim", "cifar10:test")


@dataclass(frozen=True)
class DeviceCheck:
    """A piece of work. Two devices agree if the mean difference of its results is within `tolerance` of their size."""

    name: str
    run: Callable[[ModelsOnDevice], np.ndarray]
    tolerance: float

    def difference(self, result: np.ndarray, reference: np.ndarray) -> float:
        """The mean difference, as a share of the reference's mean size. It is infinite if a result is not finite."""
        if not np.isfinite(result).all():
            return np.inf
        return float(np.abs(result - reference).mean() / max(np.abs(reference).mean(), 1e-12))


def _images_of(tested: ModelUnderTest, count: int = _IMAGES) -> Tensor:
    return to_device(tested.data.images[:count], tested.model.device)


def _logits(models: ModelsOnDevice) -> np.ndarray:
    return models.colour.model.answer(_images_of(models.colour)).cpu().numpy()


def _coverage(models: ModelsOnDevice) -> np.ndarray:
    tested = models.digits
    tracker = Tracker([CriterionSettings.parse(spelling) for spelling in _CRITERIA], tested.space(silent))
    reading = tested.model.read(_images_of(tested))
    tracker.update(reading, reading.finite)
    return np.log1p(list(tracker.compute().values()))  # or the counts would drown the shares


def _mutants(tested: ModelUnderTest, images: Tensor, kinds: tuple[str, ...]) -> list[Tensor]:
    target = Target.of(tested.model, tested.model.predict(images))
    mutators = [build_mutator(settings, "reflect") for settings in mutators_of(*kinds) if settings.is_built_in()]
    rng = np.random.default_rng(0)
    return [mutator.mutate(images, mutator.draw(len(images), rng), target).images for mutator in mutators]


def _changed_pixels(models: ModelsOnDevice, kinds: tuple[str, ...]) -> np.ndarray:
    return torch.cat(_mutants(models.colour, _images_of(models.colour), kinds)).float().cpu().numpy()


def _margins_under_attack(models: ModelsOnDevice) -> np.ndarray:
    """Each attack's mean margin. Its pixels would differ, since a gradient near zero may have either sign."""
    model = models.digits.model
    images = _images_of(models.digits, _ATTACKED_IMAGES)
    labels = model.predict(images)
    attacked = _mutants(models.digits, images, ("gradient", "query"))
    return np.array([lead(model.answer(mutants), labels).mean().item() for mutants in attacked])


def _search_step(models: ModelsOnDevice, strategy: str) -> np.ndarray:
    """The coverage after one step."""
    values = {"model": "lenet1", "strategy": strategy, "seeds": _IMAGES, "batch_size": _IMAGES, "device": models.device}
    campaign = Campaign(CampaignInputs.build(CampaignSettings.build(values)))
    campaign.step()
    return np.array(list(campaign.progress.coverage.values()))


def _scorecard_answers(models: ModelsOnDevice) -> np.ndarray:
    """Which of a few digits are read rightly, at each severity of a condition and of a warp."""
    values = {"model": "lenet1", "images": _IMAGES, "conditions": ["fog", "rotate"], "device": models.device}
    job = ScorecardJob.build(ScorecardSettings.build(values), InMemoryInputs(), silent)
    while not job.step():
        pass
    return job.uncommitted_answers().are_right(job.setup.no_answer).astype(float)


def _training_step(models: ModelsOnDevice) -> np.ndarray:
    """The losses of a generator's first step."""
    data = models.digits.data
    assert data.labels is not None
    with seeded(0):
        stage = Learning(ImageSpec(28, 28, 1, 10), RealImages(_images_of(models.digits), data.labels[:_IMAGES]))
    return np.array([loss.item() for loss in stage.step(np.random.default_rng(0), 0, 1).values()])


CHECKS = (
    DeviceCheck("a model's logits", _logits, tolerance=1e-4),
    DeviceCheck("coverage", _coverage, tolerance=0.01),
    DeviceCheck("pixel mutators and warps", partial(_changed_pixels, kinds=("pixel", "geometric")), tolerance=0.002),
    DeviceCheck("conditions", partial(_changed_pixels, kinds=("condition",)), tolerance=0.005),
    DeviceCheck("attacks", _margins_under_attack, tolerance=0.1),
    *(DeviceCheck(f"a step of {name}", partial(_search_step, strategy=name), tolerance=0.1) for name in STRATEGY_ORDER),
    DeviceCheck("a scorecard", _scorecard_answers, tolerance=0.02),
    DeviceCheck("a generator's training step", _training_step, tolerance=0.05),
)
