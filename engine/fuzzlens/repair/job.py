"""A repair as a run: retrain the model three ways at equal cost, and judge each on held-out images."""

import json
import math
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch

from fuzzlens.campaign.store import CampaignStore
from fuzzlens.loading import trained_on
from fuzzlens.loading.basis import Basis
from fuzzlens.loading.model_under_test import data_facts
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import NO_SEED, Arrays, Fact, facts_about, nest, unnest
from fuzzlens.repair import held_out
from fuzzlens.repair.augmentations import (
    Augmentation,
    AugMix,
    HardestDraw,
    NoAugmentation,
    ScatteredMarks,
    WithFindings,
)
from fuzzlens.repair.causes import Cause
from fuzzlens.repair.findings import count_fresh_findings
from fuzzlens.repair.inputs import RepairInputs
from fuzzlens.repair.judging import HeldOutTrials
from fuzzlens.repair.layers import write_weights
from fuzzlens.repair.remedy import Remedy
from fuzzlens.repair.results import MODELS, accuracy_on_findings, compare_answers
from fuzzlens.repair.retraining import PASSES_FOR_EACH_IMAGE, Recipe, Retraining
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.repair.sources import RepairSubject
from fuzzlens.repair.store import BROKEN_FRAME, DRAWS_FRAME, RepairStore
from fuzzlens.repair.training_data import name_classes
from fuzzlens.runs.job import moved_to_cpu, settings_to_resume
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.settings.run import IN_MEMORY
from fuzzlens.text import plural
from fuzzlens.training.job import TrainingJob
from fuzzlens.training.store import TrainingStore

_BATCH_SIZES = {"weakness": (32, 8), "findings": (128, 16)}  # for small images, and for large ones
_LARGE_IMAGE_VALUES = 2**14  # channels × height × width
_JUDGED_AT_ONCE = 4  # training batches
_CLEAN_IMAGES_FACTOR = 10
_CURVE_POINTS = 300
_FEWEST_HELD_OUT = 300
_SHOWN_DRAWS = 8
_SHOWN_BROKEN = 24
_UNCHECKED_WARNING = (
    "Findings that no referee has checked are used. If they no longer show their labels, the repair teaches wrong ones."
)
_BEGAN_AGAIN = Fact("Training", "It was paused in a recipe that FuzzLens no longer has, so its training began again.")
_PHRASES = {
    "original": "the original",
    "control": "the control without augmentation",
    "augmix": "the control with AugMix",
    "repaired": "the repaired model",
}


@dataclass(frozen=True)
class _Phase:
    """One piece of work on one of `MODELS`. A step of fuzzing is a whole fresh campaign."""

    model: str
    work: Literal["Training", "Judging", "Fuzzing"]
    steps: int


class RepairJob(TrainingJob):
    """The run that judges the original, and then retrains and judges each control and the repaired model in turn.

    One copy of the model serves all three retrainings. The repaired one comes last, so the copy ends with its weights.
    """

    def __init__(self, settings: RepairSettings, inputs: RepairInputs, on_progress: ProgressCallback = silent) -> None:
        self.settings = settings
        self._inputs = inputs
        original = inputs.original
        is_large = math.prod(original.network.shape or inputs.training.shape) >= _LARGE_IMAGE_VALUES
        batch_size = _BATCH_SIZES[settings.method][is_large]
        self._augmentations = {"control": NoAugmentation(), "augmix": AugMix(), "repaired": self._remedy()}

        rng = np.random.default_rng(settings.random_seed)
        training_rows, test_rows = self._available_rows(rng)
        self._training_steps = self._steps_of_equal_cost(len(training_rows), batch_size)
        most_used = max(self._training_steps.values()) * batch_size
        training = inputs.training.subset(rng.permutation(training_rows)[:most_used])
        self._recipe = Recipe(
            original,
            inputs.layers,
            training,
            batch_size,
            settings.rate,
            settings.random_seed,
            is_anchored=not inputs.findings,
            shortcuts=inputs.shortcuts,
        )
        self._trained_on = trained_on.of(original.network) | held_out.training_fingerprints(training, on_progress)
        if inputs.findings:  # a finding is its seed with a small change
            seeds = np.setdiff1d(inputs.findings.taught_seeds, [NO_SEED])
            self._trained_on.update(trained_on.fingerprints(inputs.tested.data, seeds))
        self._held_out_rows, self._copies_left_out = held_out.without_copies(
            self._trained_on,
            inputs.tested.data,
            held_out.unseen_first(test_rows, inputs.sources, rng),
            _CLEAN_IMAGES_FACTOR * settings.images,
            on_progress,
        )
        self._judge = self._make_judge()
        self._answers = {model: self._judge.blank_answers() for model in MODELS}

        network = replace(original.network, module=deepcopy(original.network.module))
        self._copy = Classifier(network, training.images, original.device, None, precision=settings.precision)
        self._retraining: Retraining | None = None
        self._fresh_findings: dict[str, dict[str, int]] = {}  # counts, by strategy and then by model
        self._began_again = False
        self._phases = self._plan()
        hashes = {**inputs.tested.basis.hashes, "training data": inputs.training.digest}
        if inputs.findings:
            hashes["set of findings"] = inputs.findings.digest
        super().__init__(sum(phase.steps for phase in self._phases), original.device, hashes, self._warnings())
        self._subject = RepairSubject.of_runs(inputs.sources)
        names = (inputs.loading.model, inputs.loading.data, settings.data or "")
        self.setup |= {
            **asdict(self._subject),
            "causes": [asdict(cause) for cause in inputs.causes],
            "in_memory": any(name.startswith(IN_MEMORY) for name in names),
        }

    @classmethod
    def build(cls, settings: RepairSettings, objects: InMemoryInputs, on_progress: ProgressCallback) -> Self:
        return cls(settings, RepairInputs.open(settings, objects), on_progress)

    @classmethod
    def check(cls, settings: RepairSettings) -> None:
        """Loading is enough: this does not read every image in search of copies."""
        RepairInputs.open(moved_to_cpu(settings), InMemoryInputs())

    @classmethod
    def rebuild(cls, store: RepairStore, objects: InMemoryInputs, on_progress: ProgressCallback) -> Self:
        settings = settings_to_resume(store)
        setup = store.meta("setup")
        causes = [Cause(**plain) for plain in setup.get("causes", ())] if setup else None
        job = cls(settings, RepairInputs.open(settings, objects, stored_causes=causes), on_progress)
        if setup and "causes" not in setup:  # up to format 3, a repair on findings had a loop of its own
            store.begin_again()
            job._began_again = True
        job.take_up(store)
        return job

    def basis(self) -> Basis:
        return replace(self._inputs.tested.basis, hashes=self.setup["hashes"])

    def _remedy(self) -> Augmentation:
        if self._inputs.findings:
            return WithFindings(self._inputs.findings.taught, self.settings.share)
        if self._inputs.shortcuts:
            return ScatteredMarks(self._inputs.shortcuts)
        return HardestDraw(Remedy([cause.spelling for cause in self._inputs.causes]), self.settings.draws)

    def _available_rows(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the training data that may be trained on, and those of the runs' data that may be held out."""
        inputs = self._inputs
        training_rows, test_rows = np.arange(len(inputs.training)), np.arange(len(inputs.tested.data))
        if inputs.is_one_set:
            training_rows, test_rows = held_out.split_one_set(inputs.training, rng)
        if inputs.findings:
            test_rows = test_rows[~np.isin(test_rows, inputs.findings.taught_seeds)]
        return training_rows, test_rows

    def _steps_of_equal_cost(self, training_images: int, batch_size: int) -> dict[str, int]:
        """Each retraining's steps. What the repair spends on choosing its images, a control spends on more steps."""
        steps = self.settings.steps
        if self.settings.epochs:
            steps = math.ceil(self.settings.epochs * training_images / batch_size)
        costs = {model: PASSES_FOR_EACH_IMAGE + change.passes for model, change in self._augmentations.items()}
        return {model: math.ceil(steps * costs["repaired"] / cost) for model, cost in costs.items()}

    def _make_judge(self) -> HeldOutTrials:
        inputs = self._inputs
        images = inputs.tested.data.subset(self._held_out_rows)
        batch_size = _JUDGED_AT_ONCE * self._recipe.batch_size
        return HeldOutTrials(images, inputs, self.settings, batch_size)

    def _plan(self) -> list[_Phase]:
        phases = []
        for model in MODELS:
            if model in self._training_steps:
                phases.append(_Phase(model, "Training", self._training_steps[model]))
            phases.append(_Phase(model, "Judging", self._judge.steps))
            if self._inputs.findings:
                phases.append(_Phase(model, "Fuzzing", len(self._inputs.findings.campaigns)))
        return phases

    def account(self) -> list[Fact]:
        """The runs, what broke the model, the model, and both sets of images."""
        inputs = self._inputs
        training = self._recipe.training
        test = self._judge.held_out
        test_text = f"{plural(len(test), 'image')} of {test.name}, none of which is trained on."
        if self._copies_left_out:
            test_text += f" {plural(self._copies_left_out, 'other')} were left out, as copies of training images."
        causes = " ".join(f"{cause.spelling}: {cause.reason}." for cause in inputs.causes)
        if inputs.shortcuts:
            causes = "The training images, with the audit's mark painted out and then pasted on some of every class."
        return [
            Fact("Runs", self._subject.sentence(self.settings)),
            *([Fact("Trained on", causes)] if causes else []),
            *([_BEGAN_AGAIN] if self._began_again else []),
            *inputs.original.facts,
            inputs.layers.fact,
            Fact(
                "Training data", f"{len(training):,} of the {plural(len(inputs.training), 'image')} of {training.name}."
            ),
            *facts_about(f"Training data {training.name}", data_facts(training)),
            Fact("Held-out data", test_text),
            *facts_about(f"Held-out data {test.name}", data_facts(test)),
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
        if inputs.findings and (missing := inputs.classes_without_findings()):
            warnings.append(
                f"No finding of {name_classes(inputs.tested.data, missing)} is trained on, so the repair may favour "
                "the other classes. Fuzz for longer, or use the method weakness, which trains on every class."
            )
        if self.settings.unchecked and any(isinstance(store, CampaignStore) for store in inputs.sources):
            warnings.append(_UNCHECKED_WARNING)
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
        return f"{phase.work} {_PHRASES[phase.model]}"

    def advance(self) -> dict[str, Any]:
        if self.steps_done == 0:
            self._frames[DRAWS_FRAME] = self._sample_draws()
        phase, number = self._place(self.steps_done)
        model = self._inputs.original if phase.model == "original" else self._copy
        if phase.work == "Judging":
            self._judge.step(number, model, self._answers[phase.model])
            return {}
        if phase.work == "Fuzzing":
            assert self._inputs.findings is not None
            campaign = self._inputs.findings.campaigns[number]
            found = count_fresh_findings(campaign, self.settings, model, self._judge.held_out)
            self._fresh_findings.setdefault(campaign.strategy.name, {})[phase.model] = found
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
        if findings := self._inputs.findings:
            return {"findings": findings.taught.images[:_SHOWN_DRAWS]}
        original = self._inputs.original
        sample = self._recipe.training.subset(np.arange(len(self._recipe.training))[:_SHOWN_DRAWS])
        if shortcuts := self._inputs.shortcuts:
            clean = np.ascontiguousarray(sample.images[:])
            return {"clean": clean, "scattered": shortcuts.scattered(clean, np.random.default_rng(0))}
        images = to_device(sample.images[:], original.device)
        labels = torch.tensor(sample.labels, device=original.device)
        rng = np.random.default_rng(self.settings.random_seed)
        draws = [
            to_host(Remedy(cause.spelling).draw_hardest(original.logits, images, labels, self.settings.draws, rng))
            for cause in self._inputs.causes
        ]
        return {"clean": to_host(images), "draws": np.stack(draws)}

    def conclude(self, store: TrainingStore) -> dict[str, Any]:
        write_weights(self._copy.network, store.product, trained_on.to_record(self._trained_on))
        test = self._judge.held_out
        assert test.labels is not None
        before = self._answers["original"][: len(test), 0]
        after = self._answers["repaired"][: len(test), 0]
        broken = np.flatnonzero((before == test.labels) & (after != test.labels))[:_SHOWN_BROKEN]
        self._frames[BROKEN_FRAME] = {
            "images": np.ascontiguousarray(test.images[broken]),
            "rows": self._held_out_rows[broken],
            "labels": test.labels[broken],
            "predictions": after[broken],
        }
        is_from_campaign = isinstance(self._inputs.sources[0], CampaignStore)
        source = self._inputs.loading if is_from_campaign else OneModelSettings.like(self._inputs.loading)
        return {
            "method": self.settings.method,
            **self._figures(),
            "causes": self.setup["causes"],
            "severity": self.settings.severity,
            "draws": self.settings.draws,
            "steps": self._training_steps,
            "class_names": list(test.class_names),
            "classes": self._copy.classes,
            "from_campaign": is_from_campaign,
            # The repaired weights take the checkpoint's place, and have only one entry.
            "campaign": source.model_copy(update={"weights_entry": None}).plain(),
            "weights_entry": self._inputs.loading.weights_entry,  # of the original's checkpoint
        }

    def _figures(self) -> dict[str, Any]:
        judged = (self._judge.rows, self._answers, self._judge.labels())
        figures = compare_answers(*judged)
        if shortcuts := self._inputs.shortcuts:
            by_harm = shortcuts.accuracy_by_harm(self._judge.held_out, self._answers)
            accuracy = figures["accuracy"] | by_harm["accuracy"]
            return figures | {"accuracy": accuracy, "sizes": by_harm["sizes"], "audit": self._inputs.sources[0].id}
        findings = self._inputs.findings
        if findings is None:
            return figures
        on_findings = accuracy_on_findings(*judged)
        return figures | {
            "accuracy": figures["accuracy"] | on_findings["accuracy"],
            "sizes": {"taught": len(findings.taught), **on_findings["sizes"]},
            "fresh": self._fresh_findings,
            "fresh_inputs": {campaign.strategy.name: campaign.budget.inputs for campaign in findings.campaigns},
            "unchecked": [campaign.strategy.name for campaign in findings.campaigns if not campaign.referee_source],
        }

    def state(self) -> Arrays:
        state = {"held_out/rows": self._held_out_rows, **nest("answers", self._answers)}
        if self._fresh_findings:
            state["fresh/json"] = np.frombuffer(json.dumps(self._fresh_findings).encode(), np.uint8)
        if self._retraining:
            state |= nest("retraining", self._retraining.state())
        return state

    def restore(self, state: Arrays) -> None:
        # If a run has gone on since, other images would now come first.
        self._held_out_rows = state["held_out/rows"]
        self._judge = self._make_judge()
        self._answers = {model: answers.copy() for model, answers in unnest("answers", state).items()}
        if "fresh/json" in state:
            self._fresh_findings = json.loads(state["fresh/json"].tobytes())
        if retraining := unnest("retraining", state):
            last_phase, _ = self._place(self.steps_done - 1)
            self._begin_retraining(last_phase.model)
            assert self._retraining is not None
            self._retraining.restore(retraining)
