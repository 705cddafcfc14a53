"""Looking closely at a stored audit's images, which takes its model and its data again."""

import threading
from dataclasses import replace
from functools import cached_property

import numpy as np

from fuzzlens.audits.boxes import PixelBox
from fuzzlens.audits.inputs import AuditInputs
from fuzzlens.audits.job import constants_of
from fuzzlens.audits.reading import Audited, finished
from fuzzlens.audits.records import PatchTest
from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.shortcuts import ClassExamination, Donor
from fuzzlens.audits.store import AuditStore
from fuzzlens.errors import SettingsError
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.runs import pins

_LEAST_SIDE = 2


class AuditInspector:
    """An audit's model and images, as they were. Hold `lock` while using it, since a model reads for one at a time."""

    def __init__(self, store: AuditStore, objects: InMemoryInputs | None = None) -> None:
        self._results = AuditResults.require(store)
        without_referee = {"referee": "none", "device": "cpu", **self._results.setup.output}
        self._inputs = AuditInputs.open(store.settings.model_copy(update=without_referee), objects or InMemoryInputs())
        pins.require_unchanged(store, self._inputs.basis)
        self.model = self._inputs.tested.model
        self.lock = threading.Lock()

    def image(self, row: int) -> np.ndarray:
        """The very pixels that the model was given."""
        return self._inputs.tested.data.images[row]

    @cached_property
    def _audited(self) -> Audited:
        """The stored answers stand in for the logits, which only a search needs."""
        results = self._results
        data = self._inputs.tested.data.subset(results.rows)
        logits = np.zeros((len(results.rows), results.setup.classes + 1), np.float32)
        logits[np.arange(len(logits)), results.answers] = 1
        logits[logits[:, -1] == 1] = np.nan
        return Audited(
            self.model, data.images, results.rows, data.labels, logits[:, :-1], np.arange(len(data)) % 2 == 0
        )

    def test_box(self, row: int, box: PixelBox, label: int | None = None) -> PatchTest:
        """Test a part of an image as a shortcut to `label`, by default the model's answer, and store the test."""
        results = self._results
        if row not in results.places:
            raise SettingsError(f"Audit {results.store.id} has no image with the row {row}.")
        box = box.within(results.setup.image_shape)
        if min(box.width, box.height) < _LEAST_SIDE:
            raise SettingsError(f"The box must be at least {_LEAST_SIDE} pixels wide and high, within the image.")
        label = results.answer_for(row) if label is None else label
        if not 0 <= label < results.setup.classes:
            raise SettingsError(f"The model has no class {label}.")
        audited = replace(self._audited, is_for_search=self._audited.is_for_search | (results.rows == row))
        rng = np.random.default_rng([results.store.settings.random_seed, label])
        examination = ClassExamination(audited, label, self._inputs.training, rng)
        key = "-".join(map(str, ["box", row, label, *box]))
        evidence = finished(examination.suspect(key, Donor(self.image(row), row), box))
        results.store.add_suspicion(evidence.test, constants_of(evidence))
        return evidence.test
