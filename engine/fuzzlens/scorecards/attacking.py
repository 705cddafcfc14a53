"""Measuring a scorecard's worst case: attacking a few images at a time, at growing ε, until each is broken."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from fuzzlens.data import ImageSet
from fuzzlens.errors import ModelError
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_bytes, to_device, to_host, to_unit
from fuzzlens.models.transfers import upload
from fuzzlens.mutators import Parameters, Target, build_mutator
from fuzzlens.mutators.attacks.search import Attempts, SearchingAttack
from fuzzlens.mutators.noise import KEYS
from fuzzlens.pictures import data_url
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.scorecards.worst_case import APGD, MISREAD, SQUARE, TARGETED, UNBROKEN, AttackLog, default_eps
from fuzzlens.settings.attacks import ApgdSettings, AttackMutatorSettings, SquareSettings
from fuzzlens.sweep.changes import image_keys

_LARGEST_GROUP = 50
_MOST_TARGETS = 3
_EXAMPLES = 4
_STEP_SECONDS = 0.3
_STEPS_BETWEEN_LOOKS = 5  # at whether the whole group is broken, which waits for the device


class WorstCaseSearch:
    """The attacks on the first of a scorecard's `rows`. Each attack gets only the images that all before it left.

    Attributes:
        log: what has become of the images so far. A group joins it only when it is done.
    """

    def __init__(
        self, settings: ScorecardSettings, model: Classifier, data: ImageSet, rows: np.ndarray, batch_size: int
    ) -> None:
        self._model = model
        self._data = data
        self._rows = rows[: settings.attack_images]
        self._random_seed = settings.random_seed
        self._group_size = min(_LARGEST_GROUP, batch_size)
        self._attacks = self._choose_attacks(settings)
        self._under_way: Iterator[None] | None = None
        eps = settings.eps or default_eps(data.shape)
        self.log = AttackLog(images=len(self._rows), eps=list(eps), attacks=list(self._attacks))

    def _choose_attacks(self, settings: ScorecardSettings) -> dict[str, AttackMutatorSettings]:
        square = SquareSettings(queries=settings.attack_queries)
        try:
            self._model.require_gradient(to_device(self._data.images[:2], self._model.device), "APGD")
        except ModelError:
            return {SQUARE: square}  # the results warn of it
        targets = min(_MOST_TARGETS, self._model.classes - 1)
        return {
            APGD: ApgdSettings(steps=settings.attack_steps),
            TARGETED: ApgdSettings(steps=settings.attack_steps, targets=targets),
            SQUARE: square,
        }

    def step(self) -> None:
        """Attack for a moment, so that even a slow model obeys a pause."""
        start = time.perf_counter()
        if self._under_way is None:
            self._under_way = self._attack_group(self._rows[self.log.done : self.log.done + self._group_size])
        for _ in self._under_way:
            if time.perf_counter() - start > _STEP_SECONDS:
                break
        else:
            self._under_way = None
        self.log.seconds += time.perf_counter() - start

    def _attack_group(self, rows: np.ndarray) -> Iterator[None]:
        images = to_device(self._data.images[rows], self._model.device)
        keys = image_keys(self._random_seed, rows.tolist()) % KEYS
        predictions = self._model.predict(images).cpu().numpy()
        labels = predictions if self._data.labels is None else self._data.labels[rows]
        is_right = (predictions == labels) & (predictions != self._model.classes)
        broken_by = np.where(is_right, UNBROKEN, MISREAD).astype(object)
        broken_at = np.zeros(len(rows))
        examples = list(self.log.examples)

        for eps in self.log.eps:
            for name, settings in self._attacks.items():
                left = np.flatnonzero(broken_by == UNBROKEN)
                if len(left) == 0:
                    break
                left_labels = upload(labels[left], images.device).long()
                left_images = images[upload(left, images.device)]
                attempts = Attempts(to_unit(left_images), Target.of(self._model, left_labels))
                yield from _attack(settings, attempts, eps, keys[left].tolist())
                fooled = left[attempts.fooled.cpu().numpy()]
                broken_by[fooled] = name
                broken_at[fooled] = eps
                if wanted := min(len(fooled), _EXAMPLES - len(examples)):
                    changed = to_bytes(attempts.best[attempts.fooled][:wanted])
                    examples += self._examples(rows[fooled[:wanted]], labels[fooled[:wanted]], changed, eps)
        self.log.examples = examples
        self.log.broken_by += broken_by.tolist()
        self.log.broken_at += broken_at.tolist()

    def _examples(self, rows: np.ndarray, labels: np.ndarray, changed: Tensor, eps: float) -> list[dict[str, Any]]:
        predictions = self._model.predict(changed).tolist()
        columns = zip(rows.tolist(), labels.tolist(), predictions, to_host(changed), strict=True)
        return [
            {
                "row": row,
                "label": label,
                "eps": eps,
                "prediction": prediction,
                "clean": data_url(self._data.images[[row]][0]),
                "changed": data_url(image),
            }
            for row, label, prediction, image in columns
        ]


def _attack(settings: AttackMutatorSettings, attempts: Attempts, eps: float, keys: Sequence[int]) -> Iterator[None]:
    attack = build_mutator(settings)
    assert isinstance(attack, SearchingAttack)
    rows = attack.rows_for(keys, [{"eps": eps}] * len(keys))
    for step, _ in enumerate(attack.search(attempts, Parameters(attack.names, rows, attempts.labels.device))):
        if step % _STEPS_BETWEEN_LOOKS == 0 and attempts.fooled.all():
            return
        yield
