"""Measuring a campaign's main weaknesses: a race of the suggested changes, and the choice of at most ten stories."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from fuzzlens.campaign.measuring.changes import suggested_changes
from fuzzlens.campaign.measuring.race import (
    Entrant,
    Race,
    TurnedImage,
    affordable,
    fresh_rows,
    own_mistakes,
    passes_for,
)
from fuzzlens.campaign.measuring.record import MOST_WEAKNESSES, MainWeakness, MainWeaknesses
from fuzzlens.campaign.measuring.stories import LEAST_TURNED, Story, stories_in
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.search.referees import AnyReferee
from fuzzlens.campaign.settings import LEAST_TO_MEASURE
from fuzzlens.campaign.weaknesses import WeaknessGroup
from fuzzlens.messages import Fix, Message
from fuzzlens.models.pixels import to_device
from fuzzlens.records import NO_SEED
from fuzzlens.stats.intervals import MISS_RATE, wilson
from fuzzlens.text import plural

_CPU = torch.device("cpu")
_SHOWN_AT_ONCE = 8
_MOST_SHOWN = 32
_MOST_CHECKED = 2 * MOST_WEAKNESSES
_EXAMPLES = 6
_IMAGES_IF_FLEXIBLE = 300


class _Candidate(NamedTuple):
    entrant: Entrant
    story: Story


class Measuring:
    """The work, to be done a batch at a time. It depends on the random seed alone, so a paused run begins it again.

    Args:
        is_flexible: whether it may exceed `passes`, where they are too few to measure the leading changes well.

    Attributes:
        result: None until `step` has returned False.
        position: what it is doing, and how much of that is done.
        referee_seconds: the time that the referee has taken, which no budget pays for.
    """

    def __init__(
        self,
        inputs: CampaignInputs,
        groups: Sequence[WeaknessGroup],
        referee: AnyReferee | None,
        passes: int,
        *,
        is_flexible: bool = False,
    ) -> None:
        self._inputs = inputs
        self._referee = referee
        self._suggested = suggested_changes(inputs, groups)
        if is_flexible:
            passes = max(passes, passes_for(self._suggested[:MOST_WEAKNESSES], _IMAGES_IF_FLEXIBLE))
        self.race = Race(inputs, affordable(self._suggested, passes), passes)
        self.result: MainWeaknesses | None = None
        self.position = ("Measuring the main weaknesses", 0.0)
        self.referee_passes = 0
        self.referee_seconds = 0.0
        self._work = self._measure()

    def step(self) -> bool:
        """Do a little. False if all is done."""
        self.position = next(self._work, self.position)
        return self.result is None

    def _measure(self) -> Iterator[tuple[str, float]]:
        if problem := self._problem():
            self.result = MainWeaknesses(problem=problem)
            return
        for share in self.race.run():
            yield f"Measuring the main weaknesses: {plural(self.race.images, 'fresh image')}", share

        chosen: list[tuple[MainWeakness, np.ndarray]] = []
        unrecognised = 0
        for candidate in self._candidates()[:_MOST_CHECKED]:
            yield f"Checking the main weaknesses: {len(chosen)} so far", len(chosen) / MOST_WEAKNESSES
            pictured = {row for weakness, _ in chosen for row in weakness.rows}
            weakness, pictures = self._describe(candidate, pictured)
            if 2 * weakness.recognised < weakness.checked:
                unrecognised += 1
                continue
            chosen.append((weakness, pictures))
            if len(chosen) == MOST_WEAKNESSES:
                break
        chosen.sort(key=lambda pair: -pair[0].harm)
        self.result = MainWeaknesses(
            weaknesses=[self._widened(weakness, len(chosen)) for weakness, _ in chosen],
            images=self.race.images,
            changes=len(self.race.entrants),
            passes=self.race.passes,
            referee=self._referee.name if self._referee else None,
            unrecognised=unrecognised,
            pictures={str(number): pictures for number, (_, pictures) in enumerate(chosen)},
        )

    def _problem(self) -> str:
        fresh = len(fresh_rows(self._inputs))
        if not self._suggested:
            return "The search had found no failure under one change or two, so there was nothing to measure."
        if fresh < LEAST_TO_MEASURE:
            return (
                f"There are too few images to measure any weakness: that takes {LEAST_TO_MEASURE} which the search has "
                f"not used, and {fresh} are left."
            )
        if not self.race.entrants:
            return Message("The budget was too small to measure any weakness.", Fix("measure them afterwards"))
        return ""

    def _candidates(self) -> list[_Candidate]:
        """Every story, led by those that are surest to be common. One with no wrong class counts as its commonest."""
        counts = own_mistakes(self.race.entrants)
        scored = []
        tallies = [entrant.tally for entrant in self.race.entrants]
        for entrant, stories in zip(
            self.race.entrants, stories_in(tallies, self._inputs.tested.model.classes), strict=True
        ):
            own = counts[entrant.change]
            for story in stories:
                count = max(own.values(), default=0) if story.prediction is None else own[story.prediction]
                if count and own.total() >= LEAST_TURNED:
                    score = (np.sqrt(count) - 0.5) ** 2 / len(entrant.tally), own.total() / len(entrant.tally)
                    scored.append((score, _Candidate(entrant, story)))
        return [candidate for _, candidate in sorted(scored, key=lambda pair: pair[0], reverse=True)]

    def _describe(self, candidate: _Candidate, pictured: set[int]) -> tuple[MainWeakness, np.ndarray]:
        """The weakness with a plain interval, and its pictures. They are not of the rows that are `pictured`."""
        entrant, story = candidate
        tally = entrant.tally
        is_concerned = story.concerns(tally.labels)
        turned = int(story.is_shown_by(tally.labels, tally.answers).sum())
        estimate = wilson(turned, int(is_concerned.sum()))

        own = [image for image in entrant.turned if story.is_shown_by(np.array(image.label), np.array(image.answer))]
        own.sort(key=lambda image: image.row in pictured)
        is_recognised = self._ask_the_referee(own)
        unchecked = [image for image in own if id(image) not in is_recognised]
        shown = [image for image in own if is_recognised.get(id(image))] or unchecked
        unseen = [image for image in shown if image.row not in pictured]
        examples = (unseen if len(unseen) >= LEAST_TURNED else shown)[:_EXAMPLES]
        weakness = MainWeakness(
            needs=list(entrant.change.needs),
            severity=entrant.change.stated_severity(self.race.severity),
            prediction=story.prediction,
            labels=list(story.labels or np.unique(tally.labels[is_concerned]).tolist()),
            names_classes=story.labels is not None,
            images=int(is_concerned.sum()),
            turned=turned,
            low=estimate.low,
            high=estimate.high,
            harm=turned / len(tally),
            checked=len(is_recognised),
            recognised=sum(is_recognised.values()),
            examples=[[image.label, image.answer] for image in examples],
            rows=[image.row for image in examples if image.row != NO_SEED],
        )
        pictures = np.array([image.image for image in examples], np.uint8)
        return weakness, pictures.reshape(-1, *self._inputs.tested.data.shape)

    def _ask_the_referee(self, turned: Sequence[TurnedImage]) -> dict[int, bool]:
        """Whether it sees the label in the first images that it can judge, by the image's `id`.

        It is shown a few at a time, until it is plain whether it does so in most.
        """
        referee = self._referee
        if referee is None:
            return {}
        start = time.perf_counter()
        judgeable = [image for image in turned if image.label not in referee.calibration.unjudged][:_MOST_SHOWN]
        is_recognised: dict[int, bool] = {}
        for first in range(0, len(judgeable), _SHOWN_AT_ONCE):
            shown = judgeable[first : first + _SHOWN_AT_ONCE]
            changed = np.stack([image.image for image in shown])
            rows = np.array([image.row for image in shown])
            unchanged = changed if self._inputs.generator else self._inputs.tested.data.images[rows]
            labels = torch.tensor([image.label for image in shown])
            predictions, _ = referee.opinion(to_device(changed, _CPU), labels, to_device(unchanged, _CPU))
            is_recognised |= zip(map(id, shown), (predictions.cpu() == labels).tolist(), strict=True)
            share = wilson(sum(is_recognised.values()), len(is_recognised))
            if not share.low < 0.5 < share.high:
                break
        self.referee_passes += len(is_recognised)
        self.referee_seconds += time.perf_counter() - start
        return is_recognised

    def _widened(self, weakness: MainWeakness, chosen: int) -> MainWeakness:
        """Benjamini and Yekutieli's interval, with which 95% of those that were chosen for being worst still hold."""
        counts = [count for entrant in self.race.entrants for count in entrant.counts.values()]
        rivals = len(self.race.entrants) + sum(count >= LEAST_TURNED for count in counts)
        if weakness.names_classes:  # each of which was put in or left out by its own rate
            rivals *= self._inputs.tested.model.classes
        estimate = wilson(weakness.turned, weakness.images, MISS_RATE * min(1, chosen / rivals))
        return replace(weakness, low=estimate.low, high=estimate.high)
