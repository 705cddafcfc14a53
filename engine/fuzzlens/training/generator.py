"""A generator's training: learn the data, unless another generator already has, then steer towards the model."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fuzzlens.campaign.inputs import open_referee
from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest
from fuzzlens.data import ImageSet
from fuzzlens.errors import DataError, SettingsError
from fuzzlens.gan import quality
from fuzzlens.gan.generator_file import GeneratorFile, GeneratorMetadata
from fuzzlens.gan.learning import Learning, RealImages
from fuzzlens.gan.networks import MAX_SIDE, Discriminator, Generator, ImageSpec, LabelClassifier
from fuzzlens.gan.steering import Steering
from fuzzlens.models import Classifier, Network
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.records import Arrays, nest, unnest
from fuzzlens.runs import TrainingStore, locate_generator
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.base import unknown
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.training.job import TrainingJob, from_arrays, seeded, to_arrays

LEARNING, STEERING = "Learning the data", "Steering towards the model's faults"
LEAST_PER_CLASS = 100
_WATCHED_CLASSES, _GRID_ROWS = 10, 4
_MOST_POINTS = 60  # per stage


@dataclass(frozen=True)
class GeneratorInputs:
    """What a generator is trained on and measured against."""

    model: Classifier
    data: ImageSet
    labels: np.ndarray
    referee: Classifier | None

    @classmethod
    def open(cls, settings: GeneratorSettings) -> "GeneratorInputs":
        campaign = CampaignSettings.build({**settings.model_and_data, "device": settings.device, "layers": "fuzzgan"})
        tested = ModelUnderTest.open(campaign, InMemoryInputs(), ())
        data = tested.data
        if max(data.shape[:2]) > MAX_SIDE:
            raise DataError(
                f"{data.name} has images of {data.shape[0]}×{data.shape[1]}, and the generator draws at most "
                f"{MAX_SIDE}×{MAX_SIDE}. Shrink the images (--size), or fuzz this model with the deephunter strategy."
            )
        if data.labels is None or len(data) < 4:
            raise DataError(f"{data.name} has no labels, or hardly any images. Give the labelled training set.")
        return cls(tested.model, data, data.labels, open_referee(campaign, tested, None, "weighted"))

    @property
    def classes(self) -> list[int]:
        return np.unique(self.labels).tolist()

    def judge(self, keeper: LabelClassifier) -> Classifier:
        """The referee. Without one, the keeper, which flatters a generator that was trained to please it."""
        if self.referee:
            return self.referee
        return Classifier(
            Network.copy_of("the generator's own keeper", keeper), self.data.images, self.model.device, "weighted"
        )

    def warnings(self) -> list[str]:
        counts = np.bincount(self.labels)
        rarest = min(self.classes, key=counts.__getitem__)
        scarce = (
            f"There is too little data: class {rarest} has {counts[rarest]} images. Below about {LEAST_PER_CLASS} "
            "a class, a generator copies them or draws blurs. Give more if you can."
        )
        unrefereed = "There is no referee, so label kept is measured by the keeper, and will read too high."
        return [*([scarce] if counts[rarest] < LEAST_PER_CLASS else []), *([] if self.referee else [unrefereed])]


class GeneratorTraining(TrainingJob):
    def __init__(self, settings: GeneratorSettings) -> None:
        self.settings, self._materials = settings, GeneratorInputs.open(settings)
        model, data = self._materials.model, self._materials.data
        names = [layer.name for layer in model.layers]
        if stray := next((name for name in settings.objective.layers if name not in names), None):
            raise SettingsError(unknown("layer", stray, names))
        model.require_gradient(to_device(data.images[:2], model.device), "A generator")
        self._canvas = ImageSpec(*data.shape, model.classes)
        self._real = RealImages(to_device(data.images[:], model.device), self._materials.labels)
        self._reused = self._open_reused(settings.reuse) if settings.reuse else None
        with seeded(settings.random_seed):
            self._learning = None if self._reused else Learning(self._canvas, self._real)
        self._steering: Steering | None = None
        self._learn_steps = 0 if self._reused else settings.learn_steps
        self._hashes = {"model": model.network.digest, "data": data.digest}
        hashes = self._hashes | ({"reused generator": self._reused.digest} if self._reused else {})
        super().__init__(self._learn_steps + settings.steer_steps, model.device, hashes, self._materials.warnings())
        self.setup["class_names"] = list(data.class_names)

    def _open_reused(self, source: str) -> GeneratorFile:
        bundle = GeneratorFile.load(locate_generator(source), self._materials.model.device)
        if bundle.metadata.hashes["data"] != self._materials.data.digest or bundle.metadata.canvas != self._canvas:
            raise SettingsError(
                f"The generator {source} learnt {bundle.metadata.settings['data']} "
                f"for {bundle.metadata.canvas.classes} "
                f"classes, which is not this data and model. Give that data, or train without reusing."
            )
        return bundle

    @property
    def stage(self) -> str:
        return LEARNING if self.steps_done < self._learn_steps else STEERING

    def _first_stage(self) -> tuple[Generator, Discriminator, LabelClassifier]:
        if self._learning:
            return self._learning.generator, self._learning.critic, self._learning.keeper
        assert self._reused is not None
        return self._reused.plain, self._reused.critic, self._reused.keeper

    def _second_stage(self) -> Steering:
        if self._steering is None:
            with seeded(self.settings.random_seed):
                self._steering = Steering(
                    *self._first_stage(), self._materials.model, self._real, self.settings.objective
                )
        return self._steering

    def advance(self) -> dict[str, Any]:
        trainer: Learning | Steering
        if self._learning and self.stage == LEARNING:
            trainer, number, step, steps = self._learning, 1, self.steps_done, self._learn_steps
        else:
            trainer, number, step, steps = (
                self._second_stage(),
                2,
                self.steps_done - self._learn_steps,
                self.settings.steer_steps,
            )
        losses = trainer.step(np.random.default_rng([self.settings.random_seed, number, step]), step, steps)
        if step + 1 < steps and (step + 1) % max(50, steps // _MOST_POINTS) and step:
            return {}
        values = {name: loss.item() for name, loss in losses.items()}
        if not np.isfinite(list(values.values())).all():
            raise SettingsError(
                "The generator's loss is no longer finite. Lower λ1 and λ2, or use the bounded objective."
            )
        return {"losses": values, **self._look(trainer, settled=step >= min(400, steps - 1))}

    def _look(self, trainer: Learning | Steering, *, settled: bool) -> dict[str, Any]:
        """Draw from the same noise every time, for the vitals and the grid. Early blurs are not worth a diagnosis."""
        materials, classes = self._materials, self._materials.classes[:_WATCHED_CLASSES]
        labels = np.tile(classes, quality.NEIGHBOURHOOD)
        images, _ = quality.draw_any(trainer.generator, labels, np.random.default_rng(0))
        now = quality.vitals(images, labels, materials.model, materials.judge(trainer.keeper), materials.data)
        grid = slice(_GRID_ROWS * len(classes))
        predictions = quality.predict(materials.model, images[grid])
        self._frames[self.steps_done + 1] = {
            "images": to_host(images[grid]),
            "labels": labels[grid],
            "predictions": predictions,
        }
        notes = quality.diagnose(now, steered=isinstance(trainer, Steering)) if settled else []
        return {"vitals": asdict(now), "notes": notes}

    def conclude(self, store: TrainingStore) -> dict[str, Any]:
        metadata = GeneratorMetadata(
            self._canvas, self._materials.classes, self._materials.model.layers, store.meta("settings"), self._hashes
        )
        GeneratorFile(metadata, self._second_stage().generator, *self._first_stage()).save(store.product)
        return self.point["vitals"]

    def _stages(self) -> dict[str, Learning | Steering]:
        return {name: each for name, each in (("learning", self._learning), ("steering", self._steering)) if each}

    def state(self) -> Arrays:
        stages = self._stages().items()
        return {k: v for name, each in stages for k, v in nest(name, to_arrays(each.networks, each.optimisers)).items()}

    def restore(self, state: Arrays) -> None:
        if self._learning:
            from_arrays(unnest("learning", state), self._learning.networks, self._learning.optimisers)
        if steering := unnest("steering", state):
            from_arrays(steering, self._second_stage().networks, self._second_stage().optimisers)
