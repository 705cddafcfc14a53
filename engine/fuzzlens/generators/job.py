"""A generator's training: learn the data, unless another generator already has, then steer towards the model."""

from dataclasses import asdict
from typing import Any, Self

import numpy as np
from torch import Tensor

from fuzzlens.errors import SettingsError
from fuzzlens.gan import sampling, scores
from fuzzlens.gan.generator_file import GeneratorFile, GeneratorMetadata
from fuzzlens.gan.image_spec import SMALL_SIDE, Architecture, ImageSpec
from fuzzlens.gan.learning import Learning, RealImages
from fuzzlens.gan.networks import AnyDiscriminator, AnyLabelClassifier, Generator
from fuzzlens.gan.photo_learning import PhotoLearning, classifier_steps
from fuzzlens.gan.polishing import Polishing, open_pretrained
from fuzzlens.gan.steering import Steering
from fuzzlens.generators.diagnosis import diagnose
from fuzzlens.generators.inputs import GeneratorInputs, training_facts
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.generators.store import locate_generator
from fuzzlens.loading.basis import Basis, Examinee
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.devices import quick_precision
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import choose_fill
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import Arrays, Fact, nest, unnest
from fuzzlens.settings.base import unknown
from fuzzlens.training.job import TrainingJob, from_arrays, seeded, to_arrays
from fuzzlens.training.store import TrainingStore

LEARNING = "Learning the data"
POLISHING = "Polishing the pictures"
STEERING = "Steering towards the model's faults"
_RANDOM_STREAM = {LEARNING: 1, STEERING: 2, POLISHING: 3}  # so that the stages draw different batches at the same step
_MEASURED_CLASSES = 10
_GRID_ROWS = 4
_POINTS_PER_STAGE = 60
_LEAST_STEPS_BETWEEN_POINTS = 50
_EARLY_POINTS = (1, 10, 25)
_STEPS_BEFORE_DIAGNOSIS = 400  # every generator draws blurs at first
_PHOTO_COMMIT_SECONDS = 20.0  # a checkpoint of photo networks holds 50 MB
_SETTLED = ("architecture", "precision", "learn_steps", "polish_steps", "steer_steps")
_CLASSIFIER_COST = 0.3
_POLISHING_COST = 1.8
_STEERING_COST = 4

FirstStage = Learning | PhotoLearning
Trainer = FirstStage | Polishing | Steering


class GeneratorJob(TrainingJob):
    """The run that trains a generator: `learn_steps` of `Learning`, any `polish_steps`, and then `steer_steps`."""

    def __init__(self, settings: GeneratorSettings) -> None:
        self.settings = settings
        self._inputs = GeneratorInputs.open(settings)
        model = self._inputs.model
        data = self._inputs.data
        self._require_known_layers()
        model.require_gradient(to_device(data.images[:2], model.device), "A generator")
        self._real = RealImages(to_device(data.images[:], model.device), self._inputs.labels)

        reused = self._open_reused(settings.reuse) if settings.reuse else None
        architecture = reused.metadata.canvas.architecture if reused else self._new_architecture()
        self._image_spec = ImageSpec(*data.shape, model.classes, architecture, choose_fill(data.images[:]))
        self.settings = settings.settled(architecture, quick_precision(model.device))
        self._learn_steps = 0 if reused else self.settings.learn_steps or 0
        self._polish_steps = self.settings.polish_steps or 0
        self._first_stage_steps = self._learn_steps + self._polish_steps
        self._steer_steps = self.settings.steer_steps or 0

        hashes = self._model_and_data_hashes()
        self._first_stage: FirstStage | GeneratorFile
        if reused:
            reused.plain.canvas = self._image_spec  # a file of version 1 does not know its data's fill
            hashes["reused generator"] = reused.digest
            self._first_stage = reused
        else:
            with seeded(settings.random_seed):
                self._first_stage = self._new_first_stage()
        self._polishing: Polishing | None = None
        if self._polish_steps:
            assert isinstance(self._first_stage, PhotoLearning)
            with seeded(settings.random_seed):
                pretrained = open_pretrained()  # now, or a failed download would come after the long wait
                self._polishing = Polishing(self._first_stage, pretrained)
        self._steering: Steering | None = None  # it starts from the first stage's weights, so it is made later
        self._diagnosis: list[str] = []

        super().__init__(self._first_stage_steps + self._steer_steps, model.device, hashes, self._inputs.warnings())
        self.setup["class_names"] = list(data.class_names)
        if self._image_spec.photo:
            self.commit_seconds = _PHOTO_COMMIT_SECONDS

    @classmethod
    def build(cls, settings: GeneratorSettings, objects: InMemoryInputs, on_progress: ProgressCallback) -> Self:
        return cls(settings)

    def attach(self, store: TrainingStore, on_progress: ProgressCallback) -> None:
        """Store what was settled, so that the run means the same on another machine and in a later version."""
        settled = {key: getattr(self.settings, key) for key in _SETTLED}
        store.settings = store.settings.model_copy(update=settled)
        store.set_meta(settings=store.meta("settings") | settled)

    def remaining(self) -> float | None:
        """The pace so far would promise too much, because the first steps are the quickest."""
        cost_so_far = self._cost_of(self.steps_done)
        if cost_so_far == 0:
            return None
        return self._seconds * (self._cost_of(self.steps) / cost_so_far - 1)

    def _cost_of(self, steps: int) -> float:
        """The time that the first `steps` take, where a step of the first stage's GAN counts 1."""
        learning = min(steps, self._learn_steps)
        classifier_only = min(learning, classifier_steps(self._learn_steps)) if self._image_spec.photo else 0
        polishing = min(steps - learning, self._polish_steps)
        steering = steps - learning - polishing
        learning_cost = _CLASSIFIER_COST * classifier_only + (learning - classifier_only)
        return learning_cost + _POLISHING_COST * polishing + _STEERING_COST * steering

    def basis(self) -> Basis:
        models = {"model": self._inputs.model, "referee": self._inputs.referee}
        examinees = {role: Examinee(model, self._inputs.data) for role, model in models.items() if model}
        return Basis(self.setup["hashes"], examinees)

    def account(self) -> list[Fact]:
        facts = training_facts(self._inputs)
        if self.settings.reuse:
            facts.append(Fact("Generator", f"Its first stage is taken from {self.settings.reuse}."))
        return facts

    def _new_architecture(self) -> Architecture:
        if self.settings.architecture != "auto":
            return self.settings.architecture
        height, width, channels = self._inputs.data.shape
        if channels == 1:
            return "small"
        return "large-photo" if max(height, width) > SMALL_SIDE else "photo"

    def _new_first_stage(self) -> FirstStage:
        if self._image_spec.photo:
            return PhotoLearning(self._image_spec, self._real, self.settings.precision)
        return Learning(self._image_spec, self._real)

    def _require_known_layers(self) -> None:
        known = [layer.name for layer in self._inputs.model.layers]
        for name in self.settings.objective.layers:
            if name not in known:
                raise SettingsError(unknown("layer", name, known))

    def _model_and_data_hashes(self) -> dict[str, str]:
        return {"model": self._inputs.model.network.digest, "data": self._inputs.data.digest}

    def _open_reused(self, source: str) -> GeneratorFile:
        reused = GeneratorFile.load(locate_generator(source), self._inputs.model.device)
        metadata = reused.metadata
        canvas = metadata.canvas
        same_canvas = canvas.shape == self._inputs.data.shape and canvas.classes == self._inputs.model.classes
        if metadata.hashes["data"] != self._inputs.data.digest or not same_canvas:
            raise SettingsError(
                f"The generator {source} learnt {metadata.settings['data']} for {metadata.canvas.classes} classes, "
                "which is not this data and model. Give that data, or train without reusing."
            )
        if self.settings.architecture not in ("auto", canvas.architecture):
            raise SettingsError(
                f"The generator {source} has {canvas.architecture} networks. Leave the architecture at auto, "
                "or train without reusing."
            )
        return reused

    @property
    def stage(self) -> str:
        if self._steer_steps and self.steps_done >= self._first_stage_steps:
            return STEERING
        if self._polish_steps and self.steps_done >= self._learn_steps:
            return POLISHING
        return LEARNING

    def _first_stage_networks(self) -> tuple[Generator, AnyDiscriminator, AnyLabelClassifier]:
        first = self._first_stage
        generator = first.generator if isinstance(first, FirstStage) else first.plain
        return generator, first.critic, first.keeper

    def _second_stage(self) -> Steering:
        if self._steering is None:
            plain, critic, label_classifier = self._first_stage_networks()
            with seeded(self.settings.random_seed):
                self._steering = Steering(
                    plain,
                    critic,
                    label_classifier,
                    self._inputs.model,
                    self._real,
                    self.settings.objective,
                    pose=self.settings.pose,
                )
        return self._steering

    def advance(self) -> dict[str, Any]:
        if self.stage == LEARNING:
            assert isinstance(self._first_stage, FirstStage)
            return self._train(self._first_stage, self.steps_done, self._learn_steps)
        if self.stage == POLISHING:
            assert self._polishing is not None
            return self._train(self._polishing, self.steps_done - self._learn_steps, self._polish_steps)
        return self._train(self._second_stage(), self.steps_done - self._first_stage_steps, self._steer_steps)

    def _train(self, trainer: Trainer, step: int, steps: int) -> dict[str, Any]:
        """Do number `step` of a stage's `steps`. Return the values of a point on the curves, if one is due."""
        rng = np.random.default_rng([self.settings.random_seed, _RANDOM_STREAM[self.stage], step])
        loss_tensors = trainer.step(rng, step, steps)
        # Until the generator itself is trained, its grey pictures would count as errors of the model.
        first_drawing_step = classifier_steps(steps) if isinstance(trainer, PhotoLearning) else 0
        drawing_step = step - first_drawing_step
        if drawing_step < 0 or not _is_point_due(drawing_step, steps - first_drawing_step):
            return {}
        losses = {name: loss.item() for name, loss in loss_tensors.items()}
        if not np.isfinite(list(losses.values())).all():
            raise SettingsError(
                "The generator's loss is no longer finite. Lower λ1 and λ2, or use the bounded objective."
            )
        measured = self._measure(trainer)
        if drawing_step >= _STEPS_BEFORE_DIAGNOSIS or step == steps - 1:
            self._diagnosis = self._diagnose(measured, trainer)
        return {"losses": losses, "vitals": asdict(measured), "notes": self._diagnosis}

    def _diagnose(self, measured: scores.GeneratorScores, trainer: Trainer) -> list[str]:
        if not isinstance(trainer, Steering):
            return diagnose(measured, steered=False, settings=self.settings)
        if not diagnose(measured, steered=True):
            return []
        plain, _, label_classifier = self._first_stage_networks()
        before = self._score(*self._draw_sample(plain), label_classifier)
        return diagnose(measured, steered=True, before_steering=before, settings=self.settings)

    def _draw_sample(self, generator: Generator) -> tuple[Tensor, np.ndarray]:
        """Images from the same noise every time, and their labels."""
        labels = np.tile(self._inputs.classes[:_MEASURED_CLASSES], scores.NEIGHBOURHOOD)
        images, _ = sampling.draw_any(generator, labels, np.random.default_rng(0))
        return images, labels

    def _score(
        self, images: Tensor, labels: np.ndarray, label_classifier: AnyLabelClassifier
    ) -> scores.GeneratorScores:
        inputs = self._inputs
        return scores.vitals(images, labels, inputs.model, inputs.judge(label_classifier), inputs.data)

    def _measure(self, trainer: Trainer) -> scores.GeneratorScores:
        """Score a sample, and keep its first rows as this step's frame."""
        images, labels = self._draw_sample(trainer.generator)
        grid = slice(_GRID_ROWS * len(self._inputs.classes[:_MEASURED_CLASSES]))
        self._frames[self.steps_done + 1] = {  # `steps_done` does not count this step yet
            "images": to_host(images[grid]),
            "labels": labels[grid],
            "predictions": self._inputs.model.predict(images[grid]).cpu().numpy(),
        }
        return self._score(images, labels, trainer.keeper)

    def conclude(self, store: TrainingStore) -> dict[str, Any]:
        self._to_file(store).save(store.product)
        return self.point["vitals"]

    def product_so_far(self, store: TrainingStore) -> bytes | None:
        return self._to_file(store).to_bytes() if self.steps_done else None

    def _to_file(self, store: TrainingStore) -> GeneratorFile:
        metadata = GeneratorMetadata(
            canvas=self._image_spec,
            classes=self._inputs.classes,
            layers=self._inputs.model.layers,
            settings=store.meta("settings"),
            hashes=self._model_and_data_hashes(),
            warnings=[*self._unfinished_warnings(), *self.setup["warnings"], *self._diagnosis],
        )
        plain, critic, label_classifier = self._first_stage_networks()
        steered = self._steering.generator if self._steering else self._not_yet_steered(plain)
        return GeneratorFile(metadata, steered, plain, critic, label_classifier)

    def _not_yet_steered(self, plain: Generator) -> Generator:
        """The first stage's generator with untrained transformers, as the second stage would begin."""
        with seeded(self.settings.random_seed):
            generator = Generator(self._image_spec, tuple(layer.width for layer in self._inputs.model.layers))
        generator.load_state_dict(plain.state_dict(), strict=False)
        if not self.settings.pose:
            generator.scatter.zero_()
        return generator

    def _unfinished_warnings(self) -> list[str]:
        if self.steps_done == self.steps:
            return []
        stopped = f"Its training was stopped after {self.steps_done:,} of {self.steps:,} steps"
        if self.stage == LEARNING:
            return [f"{stopped}, before it had learnt the data, so its images may not show their class."]
        if self.stage == POLISHING:
            return [f"{stopped}, before it was fully polished, so its pictures may be vaguer."]
        return [f"{stopped}, before it was fully steered towards the model, so it may find few faults."]

    def resume_from(self, store: TrainingStore) -> None:
        super().resume_from(store)
        self._diagnosis = store.diagnosis()

    def state(self) -> Arrays:
        state: Arrays = {}
        if isinstance(self._first_stage, FirstStage):
            state |= nest("learning", to_arrays(self._first_stage.networks, self._first_stage.optimisers))
        if self._polishing is not None and self.steps_done > self._learn_steps:
            state |= nest("polishing", to_arrays(self._polishing.networks, self._polishing.optimisers))
        if self._steering is not None:
            state |= nest("steering", to_arrays(self._steering.networks, self._steering.optimisers))
        return state

    def restore(self, state: Arrays) -> None:
        if isinstance(self._first_stage, FirstStage):
            from_arrays(unnest("learning", state), self._first_stage.networks, self._first_stage.optimisers)
        if self._polishing is not None and self.steps_done > self._learn_steps:
            from_arrays(unnest("polishing", state), self._polishing.networks, self._polishing.optimisers)
        if steering_state := unnest("steering", state):
            steering = self._second_stage()
            from_arrays(steering_state, steering.networks, steering.optimisers)


def _is_point_due(step: int, steps: int) -> bool:
    """Whether the curves get a point after this step: a stage's first few and last do, and others at even gaps."""
    completed = step + 1
    gap = max(_LEAST_STEPS_BETWEEN_POINTS, steps // _POINTS_PER_STAGE)
    return completed in (*_EARLY_POINTS, steps) or completed % gap == 0
