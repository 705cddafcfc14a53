"""A weakness repair as a run: retrain the model three ways at equal cost, and judge each on held-out images."""

import math
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from fuzzlens.campaign import account
from fuzzlens.campaign.model_under_test import ProgressCallback, silent
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.records import Arrays, Fact, facts_about, nest, unnest
from fuzzlens.repair import held_out, report
from fuzzlens.repair.augmentations import Augmentation, AugMix, HardestDraw, NoAugmentation
from fuzzlens.repair.causes import Cause, fill_of
from fuzzlens.repair.judging import Judge
from fuzzlens.repair.layers import write_weights
from fuzzlens.repair.pictures import BROKEN_FRAME, DRAWS_FRAME
from fuzzlens.repair.remedy import Remedy
from fuzzlens.repair.retraining import PASSES_FOR_EACH_IMAGE, Recipe, Retraining
from fuzzlens.repair.summary import UNCHECKED_WARNING, RepairSubject
from fuzzlens.repair.training_data import name_classes
from fuzzlens.repair.weakness_inputs import WeaknessInputs
from fuzzlens.runs import CampaignStore, TrainingStore
from fuzzlens.settings.campaign import IN_MEMORY
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.text import plural
from fuzzlens.training.job import TrainingJob

_SMALL_IMAGE_BATCH = 32
_LARGE_IMAGE_BATCH = 8
_LARGE_IMAGE_VALUES = 2**14  # channels × height × width
_JUDGED_AT_ONCE = 4  # training batches
_CLEAN_IMAGES_FACTOR = 10
_CURVE_POINTS = 300
_FEWEST_HELD_OUT = 300
_SHOWN_DRAWS = 8
_SHOWN_BROKEN = 24
_PHRASES = {
    "original": "the original",
    "control": "the control without augmentation",
    "augmix": "the control with AugMix",
    "repaired": "the repaired model",
}


@dataclass(frozen=True)
class _Phase:
    """The training or the judging of one of `report.MODELS`."""

    model: str
    is_training: bool
    steps: int


class WeaknessRepair(TrainingJob):
    """The run that judges the original, and then retrains and judges each control and the repaired model in turn.

    One copy of the model serves all three retrainings. The repaired one comes last, so the copy ends with its weights.
    """

    def __init__(
        self, settings: RepairSettings, inputs: WeaknessInputs, on_progress: ProgressCallback = silent
    ) -> None:
        self.settings = settings
        self._inputs = inputs
        original = inputs.original
        is_large = math.prod(original.network.shape or inputs.training.shape) >= _LARGE_IMAGE_VALUES
        batch_size = _LARGE_IMAGE_BATCH if is_large else _SMALL_IMAGE_BATCH
        self._augmentations: dict[str, Augmentation] = {
            "control": NoAugmentation(),
            "augmix": AugMix(),
            "repaired": HardestDraw(Remedy([cause.spelling for cause in inputs.causes]), settings.draws),
        }

        rng = np.random.default_rng(settings.random_seed)
        training_rows, test_rows = self._available_rows(rng)
        self._training_steps = self._steps_of_equal_cost(len(training_rows), batch_size)
        most_used = max(self._training_steps.values()) * batch_size
        training = inputs.training.subset(rng.permutation(training_rows)[:most_used])
        self._recipe = Recipe(original, inputs.layers, training, batch_size, settings.rate, settings.random_seed)
        self._held_out_rows, self._copies_left_out = held_out.without_copies(
            training,
            inputs.tested.data,
            held_out.unseen_first(test_rows, inputs.sources, rng),
            _CLEAN_IMAGES_FACTOR * settings.images,
            on_progress,
        )
        self._judge = self._make_judge()
        self._answers = {model: self._judge.blank_answers() for model in report.MODELS}

        network = replace(original.network, module=deepcopy(original.network.module))
        self._copy = Classifier(network, training.images, original.device, None)
        self._retraining: Retraining | None = None
        self._phases = self._plan()
        hashes = {"model": original.network.digest, "training data": inputs.training.digest}
        super().__init__(sum(phase.steps for phase in self._phases), original.device, hashes, self._warnings())
        self._subject = RepairSubject.of_runs(inputs.sources)
        names = (inputs.loading.model, inputs.loading.data, settings.data or "")
        self.setup |= {
            **asdict(self._subject),
            "causes": [asdict(cause) for cause in inputs.causes],
            "in_memory": any(name.startswith(IN_MEMORY) for name in names),
        }

    def _available_rows(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the training data that may be trained on, and those of the runs' data that may be held out."""
        if self._inputs.is_one_set:
            return held_out.split_one_set(self._inputs.training, rng)
        return np.arange(len(self._inputs.training)), np.arange(len(self._inputs.tested.data))

    def _steps_of_equal_cost(self, training_images: int, batch_size: int) -> dict[str, int]:
        """Each retraining's steps. What the repair spends on choosing its images, a control spends on more steps."""
        steps = self.settings.steps
        if self.settings.epochs:
            steps = math.ceil(self.settings.epochs * training_images / batch_size)
        costs = {model: PASSES_FOR_EACH_IMAGE + change.passes for model, change in self._augmentations.items()}
        return {model: math.ceil(steps * costs["repaired"] / cost) for model, cost in costs.items()}

    def _make_judge(self) -> Judge:
        inputs = self._inputs
        images = inputs.tested.data.subset(self._held_out_rows)
        batch_size = _JUDGED_AT_ONCE * self._recipe.batch_size
        return Judge(images, inputs.causes, self.settings, fill_of(inputs.sources[0]), batch_size)

    def _plan(self) -> list[_Phase]:
        phases = []
        for model in report.MODELS:
            if model in self._training_steps:
                phases.append(_Phase(model, is_training=True, steps=self._training_steps[model]))
            phases.append(_Phase(model, is_training=False, steps=self._judge.steps))
        return phases

    @property
    def facts(self) -> list[Fact]:
        """The runs, what broke the model, the model, and both sets of images."""
        inputs = self._inputs
        training = self._recipe.training
        test = self._judge.held_out
        test_text = f"{plural(len(test), 'image')} of {test.name}, none of which is trained on."
        if self._copies_left_out:
            test_text += f" {plural(self._copies_left_out, 'other')} were left out, as copies of training images."
        return [
            Fact("Runs", self._subject.sentence(self.settings)),
            *(Fact("Trained on", f"{cause.spelling}: {cause.reason}.") for cause in inputs.causes),
            *inputs.original.facts,
            inputs.layers.fact,
            Fact(
                "Training data", f"{len(training):,} of the {plural(len(inputs.training), 'image')} of {training.name}."
            ),
            *facts_about(f"Training data {training.name}", account.data_facts(training)),
            Fact("Held-out data", test_text),
            *facts_about(f"Held-out data {test.name}", account.data_facts(test)),
        ]

    def _warnings(self) -> list[str]:
        inputs = self._inputs
        warnings = []
        if inputs.is_one_set:
            warnings.append(
                "The training data is the data that was tested, so a third of it is held out. If the original model "
                "learnt from those images, every accuracy here is too high."
            )
        if len(self._held_out_rows) < _FEWEST_HELD_OUT:
            images = plural(len(self._held_out_rows), "image")
            warnings.append(f"With only {images} held out, a loss of a few points could go unnoticed.")
        if missing := inputs.classes_without_training_images():
            classes = name_classes(inputs.tested.data, missing)
            warnings.append(f"The training data has no image of {classes}, so the repair may favour the others.")
        if self.settings.unchecked and any(isinstance(store, CampaignStore) for store in inputs.sources):
            warnings.append(UNCHECKED_WARNING)
        return warnings

    def _place(self, step: int) -> tuple[_Phase, int]:
        """The phase that a step belongs to, and its number there."""
        for phase in self._phases[:-1]:
            if step < phase.steps:
                return phase, step
            step -= phase.steps
        return self._phases[-1], step

    @property
    def stage(self) -> str:
        phase, _ = self._place(self.steps_done)
        return f"{'Training' if phase.is_training else 'Judging'} {_PHRASES[phase.model]}"

    def advance(self) -> dict[str, Any]:
        if self.steps_done == 0:
            self._frames[DRAWS_FRAME] = self._sample_draws()
        phase, number = self._place(self.steps_done)
        if not phase.is_training:
            model = self._inputs.original if phase.model == "original" else self._copy
            self._judge.step(number, model, self._answers[phase.model])
            return {}
        if number == 0:
            self._begin_retraining(phase.model)
        assert self._retraining is not None
        right = self._retraining.step(number)
        if number % math.ceil(phase.steps / _CURVE_POINTS):
            return {}
        return {"model": phase.model, "training_step": number + 1, "right": right}

    def _begin_retraining(self, model: str) -> None:
        self._retraining = Retraining(self._recipe, self._copy, self._augmentations[model], self._training_steps[model])

    def _sample_draws(self) -> Arrays:
        """A few training images, and a draw of each cause on each, so that a person can see what is taught."""
        original = self._inputs.original
        sample = self._recipe.training.subset(np.arange(len(self._recipe.training))[:_SHOWN_DRAWS])
        images = to_device(sample.images[:], original.device)
        labels = torch.tensor(sample.labels, device=original.device)
        rng = np.random.default_rng(self.settings.random_seed)
        draws = [
            to_host(Remedy(cause.spelling).draw_hardest(original.logits, images, labels, self.settings.draws, rng))
            for cause in self._inputs.causes
        ]
        return {"clean": to_host(images), "draws": np.stack(draws)}

    def conclude(self, store: TrainingStore) -> dict[str, Any]:
        write_weights(self._copy.network, store.product)
        test = self._judge.held_out
        assert test.labels is not None
        before = self._answers["original"][:, 0]
        after = self._answers["repaired"][:, 0]
        broken = np.flatnonzero((before == test.labels) & (after != test.labels))[:_SHOWN_BROKEN]
        self._frames[BROKEN_FRAME] = {
            "images": np.ascontiguousarray(test.images[broken]),
            "rows": self._held_out_rows[broken],
            "labels": test.labels[broken],
            "predictions": after[broken],
        }
        return {
            "method": "weakness",
            **report.measure(self._judge.rows, self._answers, test.labels),
            "causes": self.setup["causes"],
            "severity": self.settings.severity,
            "draws": self.settings.draws,
            "steps": self._training_steps,
            "class_names": list(test.class_names),
            "from_campaign": isinstance(self._inputs.sources[0], CampaignStore),
            # The repaired weights take the checkpoint's place, and have only one entry.
            "campaign": self._inputs.loading.model_copy(update={"weights_entry": None}).plain(),
            "weights_entry": self._inputs.loading.weights_entry,  # of the original's checkpoint
        }

    def state(self) -> Arrays:
        state = {"held_out/rows": self._held_out_rows, **nest("answers", self._answers)}
        if self._retraining:
            state |= nest("retraining", self._retraining.state())
        return state

    def restore(self, state: Arrays) -> None:
        # If a run has gone on since, other images would now come first.
        self._held_out_rows = state["held_out/rows"]
        self._judge = self._make_judge()
        self._answers = {model: answers.copy() for model, answers in unnest("answers", state).items()}
        if retraining := unnest("retraining", state):
            last_phase, _ = self._place(self.steps_done - 1)
            self._begin_retraining(last_phase.model)
            assert self._retraining is not None
            self._retraining.restore(retraining)


def stored_causes(store: TrainingStore) -> list[Cause] | None:
    """What a repair that has begun trains on."""
    setup = store.meta("setup")
    return [Cause(**plain) for plain in setup["causes"]] if setup else None
