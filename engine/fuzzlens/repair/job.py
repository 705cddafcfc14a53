"""A repair as a run: retrain two copies in step, then test all three models, with fresh campaigns too."""

import hashlib
import json
import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor, nn

from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.campaign.loop import Campaign
from fuzzlens.campaign.model_under_test import InMemoryInputs
from fuzzlens.data import ImageSet
from fuzzlens.errors import ModelError
from fuzzlens.models import Classifier
from fuzzlens.models.devices import pick_device
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.paths import write_whole
from fuzzlens.records import Arrays, nest, unnest
from fuzzlens.repair.data import RepairData
from fuzzlens.runs import TrainingStore
from fuzzlens.settings import Budget, CampaignSettings
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.training.job import TrainingJob, from_arrays, to_arrays

MODELS = ("original", "control", "repaired")
BATCH, LARGE_IMAGE_BATCH = 128, 16
_CURVE_POINTS, _CURVE_IMAGES = 25, 2000


class Repair(TrainingJob):
    """Both copies see the same real images in the same order. In the repaired one's batches, findings replace some.

    They train in evaluation mode: no dropout, and batch statistics as they were.
    """

    def __init__(self, settings: RepairSettings) -> None:
        self.settings, self._evidence, device = settings, RepairData.gather(settings), pick_device(settings.device)
        evidence, tested = self._evidence, self._evidence.campaigns[0]
        self._models = {name: self._open(tested, device) for name in MODELS}
        shape = self._models["original"].network.shape or evidence.clean.shape
        self._batch = BATCH if math.prod(shape) < 2**15 else LARGE_IMAGE_BATCH
        self._models["original"].require_gradient(to_device(evidence.clean.images[:2], device), "A repair")
        self._copies = nn.ModuleDict({name: self._models[name].network.module for name in MODELS[1:]}).requires_grad_()
        self._optimisers = {name: torch.optim.Adam(copy.parameters()) for name, copy in self._copies.items()}
        self._steps_an_epoch = math.ceil(len(evidence.training) / self._batch)
        self._training_steps = settings.epochs * self._steps_an_epoch
        self._trials = [(campaign, name) for campaign in evidence.campaigns for name in MODELS]
        self._fresh: dict[str, dict[str, int]] = {}
        findings = hashlib.sha256(f"{evidence.train_findings.digest} {evidence.held_out.digest}".encode()).hexdigest()
        hashes = {
            "model": evidence.model_digest,
            "training data": evidence.training.digest,
            "set of findings": findings,
        }
        super().__init__(self._training_steps + len(self._trials), device, hashes, self._warnings())

    def _open(self, tested: CampaignSettings, device: torch.device) -> Classifier:
        spec = replace(ModelSpec.of_model(tested), convention=None, only_layers=())
        model = spec.open(self._evidence.clean.images, device)
        if model.network.digest != self._evidence.model_digest:
            raise ModelError(f"{tested.model} has changed since it was fuzzed. Put it back, or run a new campaign.")
        return model

    def _warnings(self) -> list[str]:
        evidence, notes = self._evidence, []
        if len(evidence.held_out) < 100:
            notes.append(
                f"Only {len(evidence.held_out)} findings are held out, so their accuracy is rough. Fuzz for longer."
            )
        if evidence.training.name == evidence.clean.name:
            notes.append(
                "The campaigns drew their seeds from the training data, so clean accuracy is measured on it too."
            )
        return notes

    @property
    def stage(self) -> str:
        return "Retraining" if self.steps_done < self._training_steps else "Running fresh campaigns"

    def remaining(self) -> float | None:
        return super().remaining() if self.steps_done < self._training_steps else None

    def advance(self) -> dict[str, Any]:
        step = self.steps_done
        if step >= self._training_steps:
            self._run_fresh(*self._trials[step - self._training_steps])
            return {}
        self._retrain(step)
        if step + 1 < self._training_steps and step % max(1, self._training_steps // _CURVE_POINTS):
            return {}
        sets = {"clean": self._evidence.clean, "held_out": self._evidence.held_out}
        curves = {
            key: {name: self._accuracy(name, each, _CURVE_IMAGES) for name in MODELS[1:]} for key, each in sets.items()
        }
        return {"epoch": (step + 1) / self._steps_an_epoch, "accuracy": curves}

    def _retrain(self, step: int) -> None:
        rate = self.settings.rate * (1 + math.cos(math.pi * step / self._training_steps)) / 2
        for name, (images, labels) in zip(MODELS[1:], self._batches(step), strict=True):
            optimiser = self._optimisers[name]
            optimiser.param_groups[0]["lr"] = rate
            optimiser.zero_grad()
            F.cross_entropy(self._models[name].logits(images), labels).backward()
            optimiser.step()

    def _batches(self, step: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The control's batch, then the repaired model's."""
        training, train_findings, device = (
            self._evidence.training,
            self._evidence.train_findings,
            self._models["original"].device,
        )
        assert training.labels is not None
        assert train_findings.labels is not None
        epoch, place = divmod(step, self._steps_an_epoch)
        order = np.random.default_rng([self.settings.random_seed, 1, epoch]).permutation(len(training))
        rows = order[place * self._batch : (place + 1) * self._batch]
        images, labels = training.images[rows], training.labels[rows]
        yield to_unit(to_device(images, device)), torch.tensor(labels, device=device)
        count = math.ceil(self.settings.share * len(rows))
        picks = np.random.default_rng([self.settings.random_seed, 2, step]).integers(len(train_findings), size=count)
        images[:count], labels[:count] = train_findings.images[picks], train_findings.labels[picks]
        yield to_unit(to_device(images, device)), torch.tensor(labels, device=device)

    def _accuracy(self, name: str, data: ImageSet, limit: int | None = None) -> float:
        model, rows = self._models[name], np.arange(len(data))[:limit]
        batches = (data.images[part] for part in np.split(rows, rows[2 * self._batch :: 2 * self._batch]))
        predictions = torch.cat([model.predict(to_device(batch, model.device)) for batch in batches]).cpu().numpy()
        assert data.labels is not None
        return float((predictions == data.labels[:limit]).mean())

    def _run_fresh(self, tested: CampaignSettings, name: str) -> None:
        """The campaign again, from another random seed, on seeds that the repair never saw a finding of."""
        changes: dict[str, Any] = {"budget": Budget(inputs=self.settings.fresh_inputs), "device": self.settings.device}
        changes |= {"weights": None, "mapping": ()}  # both are in what is supplied
        settings = tested.model_copy(update={**changes, "random_seed": (tested.random_seed + 1_000_003) % 2**32})
        network = self._models[name].network
        copy = replace(network, module=deepcopy(network.module))
        campaign = Campaign(CampaignInputs.build(settings, InMemoryInputs(model=copy, data=self._evidence.clean)))
        while not campaign.step():
            pass
        found = campaign.progress.confirmed if campaign.setup.referee else campaign.progress.findings
        self._fresh.setdefault(tested.strategy.name, {})[name] = found

    def conclude(self, store: TrainingStore) -> dict[str, Any]:
        weights = self._copies["repaired"].state_dict()
        write_whole(store.product, save({name: value.cpu().contiguous().clone() for name, value in weights.items()}))
        evidence = self._evidence
        sets = {"clean": evidence.clean, "held_out": evidence.held_out, "mixed": evidence.mixed()}
        return {
            "accuracy": {key: {name: self._accuracy(name, each) for name in MODELS} for key, each in sets.items()},
            "sizes": {"taught": len(evidence.train_findings), **{key: len(each) for key, each in sets.items()}},
            "fresh": self._fresh,
            "unchecked": [each.strategy.name for each in evidence.campaigns if each.referee_source is None],
            "campaign": evidence.campaigns[0].plain(),
        }

    def state(self) -> Arrays:
        fresh = np.frombuffer(json.dumps(self._fresh).encode(), np.uint8)
        return nest("copies", to_arrays(self._copies, self._optimisers)) | {"fresh/json": fresh}

    def restore(self, state: Arrays) -> None:
        from_arrays(unnest("copies", state), self._copies, self._optimisers)
        self._fresh = json.loads(state["fresh/json"].tobytes())
