"""A campaign that spends a part of its own budget on measuring its main weaknesses."""

import time
from dataclasses import replace

from fuzzlens.campaign.measuring.choosing import Measuring
from fuzzlens.campaign.measuring.record import MainWeaknesses
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.search.referees import AnyReferee
from fuzzlens.campaign.selection import EVERYTHING
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import groups
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import RunState


class MeasuredCampaign(Campaign):
    """Searches until only the measuring's share of the budget is left, measures, and searches on with what remains."""

    def __init__(self, inputs: CampaignInputs, on_progress: ProgressCallback = silent) -> None:
        super().__init__(inputs, on_progress)
        self._referee: AnyReferee | None = inputs.referee
        self._store: CampaignStore | None = None  # it is known from the first commit on
        self._has_measured = not self.settings.measured_share or self.settings.budget.coverage_only
        self._measuring: Measuring | None = None

    def step(self) -> str | None:
        if self._store is None or self._has_measured or not self._is_time_to_measure():
            return super().step()
        if self._measuring is None:
            self._measuring = self._begin_measuring(self._store)
        elif not self._measuring.step():
            self._end_measuring(self._store, self._measuring)
        return None

    def _is_time_to_measure(self) -> bool:
        searched_share = 1 - self.settings.measured_share
        limits = {unit: getattr(self.settings.budget, unit) for unit in ("inputs", "passes", "seconds")}
        is_due = any(getattr(self.progress, unit) >= searched_share * limit for unit, limit in limits.items() if limit)
        return is_due or self._reason_to_end() is not None

    def _begin_measuring(self, store: CampaignStore) -> Measuring:
        self.commit(store, RunState.RUNNING, "")
        self.close()  # waits for that commit
        self._clock_start = time.perf_counter() - self.progress.seconds
        share = self.settings.measured_share
        budget = self.settings.budget
        passes = [self.progress.passes * share / (1 - share)]
        passes += [budget.inputs - self.progress.inputs] if budget.inputs else []
        passes += [budget.passes - self.progress.passes] if budget.passes else []
        # Verdicts play no part here, since how many a learnt referee has given so far is a matter of timing.
        candidates = groups(store, self.setup, EVERYTHING)
        return Measuring(self._inputs, candidates, self._referee, int(min(passes)))

    def _end_measuring(self, store: CampaignStore, measuring: Measuring) -> None:
        assert measuring.result is not None
        assert self._clock_start is not None
        measuring.result.save(store)
        self._has_measured = True
        self._measuring = None
        if not measuring.race.tries:
            return
        self._clock_start += measuring.referee_seconds
        before = self.progress
        self.progress = replace(
            before,
            step=before.step + 1,
            inputs=before.inputs + measuring.race.tries,
            measuring_inputs=measuring.race.tries,
            passes=before.passes + measuring.race.passes,
            referee_passes=before.referee_passes + measuring.referee_passes,
            seconds=time.perf_counter() - self._clock_start,
            last_gain_inputs=before.last_gain_inputs + measuring.race.tries,  # measuring is no stall of the search
        )
        self._unsaved_progress.append(self.progress)

    def commit(self, store: CampaignStore, state: RunState, reason: str) -> None:
        if self._store is None:
            self._store = store
            # Results that were stored without their cost, just before a crash, are measured again.
            stored = MainWeaknesses.of(store)
            self._has_measured |= bool(stored and (stored.problem or self.progress.measuring_inputs))
        if self._measuring and state == RunState.RUNNING:
            text, share = self._measuring.position
            store.mark(state, text, share=share)
        else:
            super().commit(store, state, reason)
