"""A repair on findings as a run: retrain two copies in step, then test all three models, with fresh campaigns too."""

import hashlib
import json
import math
from copy import deepcopy
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from fuzzlens.campaign import account
from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.campaign.loop import Campaign
from fuzzlens.campaign.model_under_test import InMemoryInputs
from fuzzlens.data import ImageSet
from fuzzlens.errors import ModelError
from fuzzlens.models import Classifier
from fuzzlens.models.devices import pick_device
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.records import Arrays, Fact, facts_about, nest, unnest
from fuzzlens.repair.data import RepairData
from fuzzlens.repair.layers import TrainedLayers, write_weights
from fuzzlens.repair.summary import UNCHECKED_WARNING
from fuzzlens.repair.training_data import name_classes
from fuzzlens.runs import TrainingStore
from fuzzlens.settings import Budget, CampaignSettings
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.text import plural
from fuzzlens.training.job import TrainingJob, from_arrays, to_arrays

MODELS = ("original", "control", "repaired")
_RETRAINED = ("control", "repaired")
BATCH = 128
LARGE_IMAGE_BATCH = 16
_LARGE_IMAGE_VALUES = 2**15  # channels × height × width
_CURVE_POINTS = 25
_CURVE_IMAGES = 2000
_LEAST_HELD_OUT = 100
# Each kind of random choice has a stream of its own.
_SHUFFLE_STREAM = 1
_FINDINGS_STREAM = 2
_FRESH_SEED_OFFSET = 1_000_003  # far from any random seed that a user is likely to have tried


class Repair(TrainingJob):
    """The run that retrains two copies of a model, the control and the repaired one, and then tests all three.

    Both copies see the same real images in the same order. In the repaired one's batches, findings replace some.
    They train in evaluation mode: no dropout, and batch statistics as they were.
    After the training steps, each further step is a whole fresh campaign against one of the three models.
    """

    def __init__(self, settings: RepairSettings, *, has_begun: bool = False) -> None:
        self.settings = settings
        self._data = RepairData.gather(settings, has_begun=has_begun)
        self._device = pick_device(settings.device)
        self._models = {name: self._open_model() for name in MODELS}
        original = self._models["original"]
        sample = to_device(self._data.clean.images[:2], self._device)
        original.require_gradient(sample, "A repair")

        self._copies = nn.ModuleDict({name: self._models[name].network.module for name in _RETRAINED})
        self._layers = TrainedLayers.choose(original, sample, settings, len(self._data.training))
        for module in self._copies.values():
            self._layers.unfreeze(module)
        self._optimisers = {name: torch.optim.Adam(module.parameters()) for name, module in self._copies.items()}
        input_shape = original.network.shape or self._data.clean.shape
        self._batch_size = BATCH if math.prod(input_shape) < _LARGE_IMAGE_VALUES else LARGE_IMAGE_BATCH
        self._steps_per_epoch = math.ceil(len(self._data.training) / self._batch_size)
        assert settings.epochs is not None  # this method has a default
        self._training_steps = settings.epochs * self._steps_per_epoch

        self._fresh_campaigns = [(campaign, name) for campaign in self._data.campaigns for name in MODELS]
        self._fresh_findings: dict[str, dict[str, int]] = {}  # counts, by strategy and then by model
        steps = self._training_steps + len(self._fresh_campaigns)
        super().__init__(steps, self._device, self._hashes(), self._warnings())
        self.setup |= asdict(self._data.subject)  # it outlives the campaigns

    @property
    def facts(self) -> list[Fact]:
        """The campaigns that the findings come from, the model, and both sets of images."""
        training = self._data.training
        clean = self._data.clean
        return [
            Fact("Findings", self._data.subject.sentence(self.settings)),
            *self._models["original"].facts,
            self._layers.fact,
            Fact("Training data", f"{plural(len(training), 'image')} of {training.name}."),
            *facts_about(f"Training data {training.name}", account.data_facts(training)),
            Fact("Test data", f"{plural(len(clean), 'image')} of {clean.name}."),
            *facts_about(f"Test data {clean.name}", account.data_facts(clean)),
        ]

    def _open_model(self) -> Classifier:
        """A new copy of the model that was fuzzed."""
        campaign = self._data.campaigns[0]
        options = {**campaign.model_and_data, **self._data.output_settings}
        spec = ModelSpec(campaign.model, options)
        model = spec.open(self._data.clean.images, self._device)
        if model.network.digest != self._data.model_digest:
            raise ModelError(f"{campaign.model} has changed since it was fuzzed. Put it back, or run a new campaign.")
        return model

    def _hashes(self) -> dict[str, str]:
        both_halves = f"{self._data.train_findings.digest} {self._data.held_out.digest}"
        return {
            "model": self._data.model_digest,
            "training data": self._data.training.digest,
            "set of findings": hashlib.sha256(both_halves.encode()).hexdigest(),
        }

    def _warnings(self) -> list[str]:
        warnings = []
        held_out = len(self._data.held_out)
        if held_out < _LEAST_HELD_OUT:
            warnings.append(f"Only {held_out} findings are held out, so their accuracy is rough. Fuzz for longer.")
        if missing := self._data.classes_without_findings():
            warnings.append(
                f"No finding of {name_classes(self._data.clean, missing)} is trained on, so the repair may favour "
                "the other classes. Fuzz for longer, or use the method weakness, which trains on every class."
            )
        if self.settings.unchecked:
            warnings.append(UNCHECKED_WARNING)
        if self._data.training.name == self._data.clean.name:
            warnings.append(
                "The campaigns drew their seeds from the training data, so clean accuracy is measured on it too."
            )
        return warnings

    @property
    def _is_retraining(self) -> bool:
        return self.steps_done < self._training_steps

    @property
    def stage(self) -> str:
        return "Retraining" if self._is_retraining else "Running fresh campaigns"

    def remaining(self) -> float | None:
        """There is no estimate for the campaigns, since the pace of the training says nothing about theirs."""
        return super().remaining() if self._is_retraining else None

    def advance(self) -> dict[str, Any]:
        step = self.steps_done
        if not self._is_retraining:
            campaign, name = self._fresh_campaigns[step - self._training_steps]
            self._run_fresh_campaign(campaign, name)
            return {}
        self._retrain(step)
        if not self._is_point_due(step):
            return {}
        accuracy = {
            "clean": self._accuracies(_RETRAINED, self._data.clean, _CURVE_IMAGES),
            "held_out": self._accuracies(_RETRAINED, self._data.held_out, _CURVE_IMAGES),
        }
        return {"epoch": (step + 1) / self._steps_per_epoch, "accuracy": accuracy}

    def _is_point_due(self, step: int) -> bool:
        gap = max(1, self._training_steps // _CURVE_POINTS)
        return step % gap == 0 or step == self._training_steps - 1

    def _retrain(self, step: int) -> None:
        """Train each copy on one batch."""
        assert self.settings.rate is not None  # this method has a default
        rate = self.settings.rate * (1 + math.cos(math.pi * step / self._training_steps)) / 2
        images, labels = self._real_batch(step)
        self._descend("control", images, labels, rate)
        images, labels = self._with_findings(images, labels, step)
        self._descend("repaired", images, labels, rate)

    def _real_batch(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        training = self._data.training
        assert training.labels is not None
        epoch, batch_number = divmod(step, self._steps_per_epoch)
        rng = np.random.default_rng([self.settings.random_seed, _SHUFFLE_STREAM, epoch])
        start = batch_number * self._batch_size
        rows = rng.permutation(len(training))[start : start + self._batch_size]
        return training.images[rows], training.labels[rows]

    def _with_findings(self, images: np.ndarray, labels: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The batch with its first images replaced by random findings."""
        findings = self._data.train_findings
        assert findings.labels is not None
        count = math.ceil(self.settings.share * len(images))
        rng = np.random.default_rng([self.settings.random_seed, _FINDINGS_STREAM, step])
        rows = rng.integers(len(findings), size=count)
        mixed_images = np.concatenate([findings.images[rows], images[count:]])
        mixed_labels = np.concatenate([findings.labels[rows], labels[count:]])
        return mixed_images, mixed_labels

    def _descend(self, name: str, images: np.ndarray, labels: np.ndarray, rate: float) -> None:
        optimiser = self._optimisers[name]
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        logits = self._models[name].logits(to_unit(to_device(images, self._device)))
        F.cross_entropy(logits, torch.tensor(labels, device=self._device)).backward()
        optimiser.step()

    def _accuracies(self, names: tuple[str, ...], data: ImageSet, limit: int | None = None) -> dict[str, float]:
        """The accuracy of each of these models on `data`, or on its first `limit` images."""
        return {name: self._accuracy(self._models[name], data, limit) for name in names}

    def _accuracy(self, model: Classifier, data: ImageSet, limit: int | None) -> float:
        assert data.labels is not None
        rows = np.arange(len(data))[:limit]
        batch_size = 2 * self._batch_size  # with no backward pass, twice as many fit
        batches = []
        for start in range(0, len(rows), batch_size):
            images = data.images[rows[start : start + batch_size]]
            batches.append(model.predict(to_device(images, self._device)))
        predictions = torch.cat(batches).cpu().numpy()
        return float((predictions == data.labels[rows]).mean())

    def _run_fresh_campaign(self, original_settings: CampaignSettings, name: str) -> None:
        """Run a campaign again, from another random seed, on seeds that the repair never saw a finding of."""
        changes = {
            "budget": Budget(inputs=self.settings.fresh_inputs),
            "device": self.settings.device,
            "random_seed": (original_settings.random_seed + _FRESH_SEED_OFFSET) % 2**32,
            # The model and the data below have had these applied already.
            "weights": None,
            "weights_entry": None,
            "mapping": (),
        }
        network = self._models[name].network
        network_copy = replace(network, module=deepcopy(network.module))  # a campaign freezes its model
        in_memory = InMemoryInputs(model=network_copy, data=self._data.clean)
        campaign = Campaign(CampaignInputs.build(original_settings.model_copy(update=changes), in_memory))
        while not campaign.step():
            pass
        found = campaign.progress.confirmed if campaign.setup.referee else campaign.progress.findings
        self._fresh_findings.setdefault(original_settings.strategy.name, {})[name] = found

    def conclude(self, store: TrainingStore) -> dict[str, Any]:
        write_weights(self._models["repaired"].network, store.product)
        data = self._data
        test_sets = {"clean": data.clean, "held_out": data.held_out, "mixed": data.mixed()}
        test_sizes = {key: len(test_set) for key, test_set in test_sets.items()}
        return {
            "accuracy": {key: self._accuracies(MODELS, test_set) for key, test_set in test_sets.items()},
            "sizes": {"taught": len(data.train_findings), **test_sizes},  # "taught" is a stored key
            "fresh": self._fresh_findings,
            "unchecked": [campaign.strategy.name for campaign in data.campaigns if campaign.referee_source is None],
            # The repaired weights take the checkpoint's place, and have only one entry.
            "campaign": data.campaigns[0].model_copy(update={"weights_entry": None}).plain(),
            "weights_entry": data.campaigns[0].weights_entry,  # of the original's checkpoint
        }

    def state(self) -> Arrays:
        state = nest("copies", to_arrays(self._copies, self._optimisers))
        state["fresh/json"] = np.frombuffer(json.dumps(self._fresh_findings).encode(), np.uint8)
        return state

    def restore(self, state: Arrays) -> None:
        from_arrays(unnest("copies", state), self._copies, self._optimisers)
        self._fresh_findings = json.loads(state["fresh/json"].tobytes())
