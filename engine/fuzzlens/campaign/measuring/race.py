"""Trying several changes on the same fresh images, and leaving behind those that are not among the worst."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.measuring.changes import SuggestedChange
from fuzzlens.campaign.measuring.record import MOST_WEAKNESSES
from fuzzlens.campaign.measuring.stories import LEAST_TURNED, NOT_TURNED, ChangeTally
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.models.transfers import upload
from fuzzlens.records import NO_SEED

_MILD = 2
_STRONGER = 3  # for a model that hardly notices the mild severity, whose few failures could not be ranked
_HARDLY_NOTICED = 0.05
_PILOT_IMAGES = 128
_FIRST_ROUND = 16  # images
_ROUND_GROWTH = 6  # a later round has a sixth as many images as all before it
_IMAGES_PER_ENTRANT = 60  # a change enters only if the passes could pay for so many images under every entrant
_KEPT_BYTES = 2**23  # of each change's turned images
_MOST_GENERATED = 10_000


class TurnedImage(NamedTuple):
    row: int
    label: int
    answer: int
    image: np.ndarray


class _Round(NamedTuple):
    """Some fresh images that the model gets right, by their rows in the data."""

    rows: np.ndarray
    labels: np.ndarray


@dataclass
class Entrant:
    change: SuggestedChange
    tally: ChangeTally = field(default_factory=ChangeTally)
    turned: list[TurnedImage] = field(default_factory=list)
    rounds: int = 0  # that it has run

    @property
    def counts(self) -> Counter[int]:
        """How many images have turned into each wrong class."""
        answers = self.tally.answers
        return Counter(answers[answers != NOT_TURNED].tolist())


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
        self._rounds: list[_Round] = []
        self.entrants = [Entrant(change) for change in changes]
        self.severity = _MILD
        self.images = 0  # that have been drawn
        self.tries = 0  # of a change on an image, and of the unchanged images
        self.passes = 0

    def run(self) -> Iterator[float]:
        """Yields the share that is done, after each batch.

        The contenders that are furthest behind run next. So one that was left behind by bad luck catches up, once the
        leaders' own luck has worn off.
        """
        yield from self._pilot()
        while running := [entrant for entrant in contenders(self.entrants) if self._has_more(entrant)]:
            furthest_behind = min(entrant.rounds for entrant in running)
            if not (
                yield from self._run_a_round([entrant for entrant in running if entrant.rounds == furthest_behind])
            ):
                return

    def _has_more(self, entrant: Entrant) -> bool:
        return entrant.rounds < len(self._rounds) or self.images < len(self._rows)

    def _pilot(self) -> Iterator[float]:
        """Choose the severity. If it is the stronger one, the race begins again."""
        graded = [entrant for entrant in self.entrants if _can_be_stronger(entrant.change)]
        while graded and self.images < _PILOT_IMAGES and self.passes < self._allowance / 8:
            if not self._has_more(graded[0]) or not (yield from self._run_a_round(graded)):
                break
        turned = sum(entrant.counts.total() for entrant in graded)
        if turned <= _HARDLY_NOTICED * sum(len(entrant.tally) for entrant in graded):
            self.severity = _STRONGER
            self.entrants = [Entrant(entrant.change) for entrant in self.entrants]

    def _run_a_round(self, entrants: Sequence[Entrant]) -> Generator[float, None, bool]:
        """Try each of these entrants on its next round, which is the same. False if the passes have run out."""
        changes = [entrant.change for entrant in entrants]
        if entrants[0].rounds == len(self._rounds):
            wanted = min(max(_FIRST_ROUND, self.images // _ROUND_GROWTH), self._inputs.tested.batch_size)
            count = min(wanted, (self._allowance - self.passes) // passes_for(changes, 1))
            if count == 0:
                return False
            self._rounds.append(self._draw(count))
        rows, labels = self._rounds[entrants[0].rounds]
        tested = self._inputs.tested
        has_images = len(rows) > 0 and not self._inputs.generator
        images = to_device(tested.data.images[rows], tested.model.device) if has_images else torch.empty(0)
        for entrant in entrants:
            if self.passes + entrant.change.passes * len(rows) > self._allowance:
                return False
            if len(rows):
                self._try(entrant, rows, images, labels)
            entrant.rounds += 1
            yield self.passes / self._allowance
        return True

    def _draw(self, count: int) -> _Round:
        tested = self._inputs.tested
        rows = self._rows[self.images : self.images + count]
        self.images += len(rows)
        if generator := self._inputs.generator:
            return _Round(rows, self._rng.choice(generator.metadata.classes, len(rows)))
        predictions = tested.model.predict(to_device(tested.data.images[rows], tested.model.device)).cpu().numpy()
        self.tries += len(rows)
        self.passes += len(rows)
        labels = predictions if tested.data.labels is None else tested.data.labels[rows]
        is_right = (predictions == labels) & (predictions >= 0)
        return _Round(rows[is_right], labels[is_right].astype(np.int64))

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


def own_mistakes(entrants: Sequence[Entrant]) -> dict[SuggestedChange, Counter[int]]:
    """Each change's counts by wrong class, without those of a pair that only add to a weakness of one half.

    If fog alone turns images into streets, then fog with anything else doing so is the same story.
    """
    counts = {entrant.change: entrant.counts for entrant in entrants}
    shares = {
        (entrant.change.needs[0], prediction): count / len(entrant.tally)
        for entrant in entrants
        for prediction, count in counts[entrant.change].items()
        if len(entrant.change.needs) == 1 and count >= LEAST_TURNED
    }
    told = set(sorted(shares, key=shares.__getitem__, reverse=True)[: 2 * MOST_WEAKNESSES])
    for change, own in counts.items():
        if len(change.needs) > 1:
            for prediction in [number for number in own if any((half, number) in told for half in change.needs)]:
                del own[prediction]
    return counts


def contenders(entrants: Sequence[Entrant]) -> list[Entrant]:
    """Those whose commonest mistake may yet be among the ten commonest of all, by one standard error."""
    counts = own_mistakes(entrants)
    shares = [count / len(entrant.tally) for entrant in entrants for count in counts[entrant.change].values()]
    if len(shares) < MOST_WEAKNESSES:
        return list(entrants)
    tenth = sorted(shares)[-MOST_WEAKNESSES]
    # The square root of a count has a standard error of a half, however small the count.
    return [
        entrant
        for entrant in entrants
        if (np.sqrt(max(counts[entrant.change].values(), default=0)) + 0.5) ** 2 >= tenth * len(entrant.tally)
        or len(entrant.tally) < _IMAGES_PER_ENTRANT / 2
    ]
