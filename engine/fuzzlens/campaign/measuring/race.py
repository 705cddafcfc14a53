"""Trying several changes on the same fresh images, and dropping those that can no longer be among the worst."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.measuring.changes import SuggestedChange
from fuzzlens.campaign.measuring.record import MOST_WEAKNESSES
from fuzzlens.campaign.measuring.stories import NOT_TURNED, ChangeTally
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.models.transfers import upload
from fuzzlens.records import NO_SEED

_MILD = 2
_STRONGER = 3  # for a model that hardly notices the mild severity, whose few failures could not be ranked
_HARDLY_NOTICED = 0.05
_PILOT_IMAGES = 128
_ROUNDS = 16
_IMAGES_PER_ENTRANT = 60  # a change enters only if the passes could pay for so many images under every entrant
_KEPT_BYTES = 2**23  # of each change's turned images
_MOST_GENERATED = 10_000


class TurnedImage(NamedTuple):
    row: int
    label: int
    answer: int
    image: np.ndarray


@dataclass
class Entrant:
    change: SuggestedChange
    tally: ChangeTally = field(default_factory=ChangeTally)
    turned: list[TurnedImage] = field(default_factory=list)

    @property
    def counts(self) -> np.ndarray:
        """How many images have turned into each wrong class that any has."""
        answers = self.tally.answers
        return np.unique(answers[answers != NOT_TURNED], return_counts=True)[1]


def fresh_rows(inputs: CampaignInputs) -> np.ndarray:
    """The rows of the data that the search has not used, in a random order. A generator's images have no row."""
    if inputs.generator:
        return np.full(_MOST_GENERATED, NO_SEED)
    used = [seed.id for seed in inputs.drawn]
    if inputs.pattern_fitting:
        used += inputs.pattern_fitting.rows.tolist()
    rows = np.setdiff1d(inputs.tested.held_out_rows, used)
    return np.random.default_rng([inputs.settings.random_seed, 0, 1]).permutation(rows)


def passes_for(changes: Sequence[SuggestedChange], images: int) -> int:
    """The most that it costs to read so many images, unchanged and under each of the changes."""
    return images * (1 + sum(change.passes for change in changes))


def affordable(changes: Sequence[SuggestedChange], passes: int) -> Sequence[SuggestedChange]:
    """The first of the changes, as many as these passes can measure."""
    while changes and passes_for(changes, _IMAGES_PER_ENTRANT) > passes:
        changes = changes[:-1]
    return changes


class Race:
    """Spends at most `allowance` passes of the model, including those that read the unchanged images."""

    def __init__(self, inputs: CampaignInputs, changes: Sequence[SuggestedChange], allowance: int) -> None:
        self._inputs = inputs
        self._rows = fresh_rows(inputs)
        self._rng = np.random.default_rng([inputs.settings.random_seed, 0, 2])
        self._allowance = allowance
        self.entrants = [Entrant(change) for change in changes]
        self.severity = _MILD
        self.images = 0  # that have been drawn
        self.tries = 0  # of a change on an image, and of the unchanged images
        self.passes = 0

    def run(self) -> Iterator[float]:
        """Yields the share that is done, after each batch."""
        yield from self._pilot()
        running = self.entrants
        while (yield from self._round(running, self._allowance / _ROUNDS)):
            running = still_running(running)

    def _pilot(self) -> Iterator[float]:
        """Choose the severity. If it is the stronger one, the race begins again."""
        graded = [entrant for entrant in self.entrants if _can_be_stronger(entrant.change)]
        if not graded:
            self.severity = _STRONGER
            return
        passes = passes_for([entrant.change for entrant in graded], _PILOT_IMAGES)
        yield from self._round(graded, min(passes, self._allowance / 8))
        answers = np.concatenate([entrant.tally.answers for entrant in graded])
        if np.count_nonzero(answers != NOT_TURNED) < _HARDLY_NOTICED * len(answers):
            self.severity = _STRONGER
            self.entrants = [Entrant(entrant.change) for entrant in self.entrants]
            self.images = 0

    def _round(self, entrants: Sequence[Entrant], passes: float) -> Generator[float, None, bool]:
        """Try each entrant on about as many new images as these passes pay for. Returns whether any were left."""
        cost = passes_for([entrant.change for entrant in entrants], 1)
        count = min(max(1, int(passes // cost)), (self._allowance - self.passes) // cost)
        rows = self._rows[self.images : self.images + count]
        self.images += len(rows)
        batch_size = self._inputs.tested.batch_size
        for start in range(0, len(rows), batch_size):
            right_rows, images, labels = self._right_unchanged(rows[start : start + batch_size])
            for entrant in entrants if len(right_rows) else ():
                self._try(entrant, right_rows, images, labels)
                yield max(self.passes / self._allowance, (self.images - len(rows) + start) / len(self._rows))
        return len(rows) > 0

    def _right_unchanged(self, rows: np.ndarray) -> tuple[np.ndarray, Tensor, np.ndarray]:
        """Those of the rows that the model gets right, with their images and labels."""
        tested = self._inputs.tested
        if generator := self._inputs.generator:
            return rows, torch.empty(0), self._rng.choice(generator.metadata.classes, len(rows))
        images = to_device(tested.data.images[rows], tested.model.device)
        predictions = tested.model.predict(images).cpu().numpy()
        self.tries += len(rows)
        self.passes += len(rows)
        labels = predictions if tested.data.labels is None else tested.data.labels[rows]
        right = np.flatnonzero((predictions == labels) & (predictions >= 0))
        return rows[right], images[upload(right, images.device)], labels[right].astype(np.int64)

    def _try(self, entrant: Entrant, rows: np.ndarray, images: Tensor, labels: np.ndarray) -> None:
        device_labels = upload(labels, self._inputs.tested.model.device)
        tried = entrant.change.make(images, device_labels, self.severity, self._rng)
        self.tries += len(rows)
        self.passes += tried.passes
        entrant.tally.add(labels, tried.answers)
        room = max(0, _KEPT_BYTES // tried.images[0].numel() - len(entrant.turned))
        kept = np.flatnonzero(tried.answers != NOT_TURNED)[: room if entrant.turned else max(room, MOST_WEAKNESSES)]
        pictures = to_host(tried.images[upload(kept, tried.images.device)])
        for index, picture in zip(kept, pictures, strict=True):
            entrant.turned.append(TurnedImage(int(rows[index]), int(labels[index]), int(tried.answers[index]), picture))


def _can_be_stronger(change: SuggestedChange) -> bool:
    return len(change.needs) == 1 and change.stated_severity(_STRONGER) != change.stated_severity(_MILD)


def still_running(entrants: Sequence[Entrant]) -> list[Entrant]:
    """Those whose commonest mistake may yet be among the ten commonest of all, by one standard error."""
    tried = [entrant for entrant in entrants if len(entrant.tally)]
    shares = sorted((count / len(entrant.tally) for entrant in tried for count in entrant.counts), reverse=True)
    if len(shares) < MOST_WEAKNESSES:
        return list(entrants)
    # The square root of a count has a standard error of a half, however small the count.
    return [
        entrant
        for entrant in tried
        if (np.sqrt(entrant.counts.max(initial=0)) + 0.5) ** 2 / len(entrant.tally) >= shares[MOST_WEAKNESSES - 1]
        or len(entrant.tally) < _IMAGES_PER_ENTRANT / 2
    ]
