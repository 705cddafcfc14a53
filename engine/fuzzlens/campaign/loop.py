"""The one loop: propose, read, judge, cover, observe, record."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.effort import SearchEffort
from fuzzlens.campaign.first_hits import FirstHits
from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.campaign.model_under_test import ProgressCallback, silent
from fuzzlens.campaign.projection import LANDMARKS, FeatureProjection
from fuzzlens.campaign.recorder import FindingRecorder
from fuzzlens.coverage import Tracker
from fuzzlens.mutators import build_mutator
from fuzzlens.oracle import judge, satisfies
from fuzzlens.records import Arrays, CommitBatch, Progress, RunState, nest, unnest
from fuzzlens.runs import CampaignStore
from fuzzlens.runs.background_writer import BackgroundWriter
from fuzzlens.strategies import Allowance, Outcome, Proposal, SearchContext, build_strategy


class Campaign:
    """A search in memory. It starts with the seeds' own coverage as step 0."""

    commit_seconds = 0.4

    def __init__(self, campaign_inputs: CampaignInputs, on_progress: ProgressCallback = silent) -> None:
        self.settings, self.model, self.drawn = (
            campaign_inputs.settings,
            campaign_inputs.tested.model,
            campaign_inputs.drawn,
        )
        self.tracker, self._peers = (
            Tracker(self.settings.tracked, campaign_inputs.tested.space(on_progress)),
            campaign_inputs.peers,
        )
        seeds, labels = campaign_inputs.stacked_seeds()
        mutators, guide = list(map(build_mutator, self.settings.mutators)), self.settings.guide.spelling
        size, criterion = campaign_inputs.tested.batch_size, self.tracker.criteria[guide]
        context = SearchContext(
            seeds, labels, mutators, self.model, campaign_inputs.peers, criterion, size, campaign_inputs.generator
        )
        self.strategy = build_strategy(self.settings.strategy, context)
        operators, ids = self.strategy.operators, np.array([seed.id for seed in campaign_inputs.seeds], np.int64)
        self.setup = campaign_inputs.describe(self.tracker, [operator.name for operator in operators])
        self._ledger = FindingRecorder(seeds, ids, operators, self.model.classes, campaign_inputs.referee)
        self._tally = SearchEffort(len(operators), len(seeds))
        self._witnesses = FirstHits(self.tracker)
        self._atlas = self._cover_seeds(campaign_inputs, seeds, ids, labels)
        self._constants = self._gather_constants()
        self.progress = Progress(corpus=len(seeds), batch_size=self._batch_size, coverage=self.tracker.compute())
        self._curve = [self.progress]
        self._origin: float | None = None
        # On a CPU, writing would only take turns with the search.
        self._scribe = BackgroundWriter(overlap=self.model.device.type != "cpu")

    def _cover_seeds(
        self, campaign_inputs: CampaignInputs, seeds: Tensor, ids: np.ndarray, labels: np.ndarray
    ) -> FeatureProjection:
        """The first seeds are also the map's real images. A generator has none, so a sample of the data stands in."""
        size, neurons = campaign_inputs.tested.batch_size, []
        for start in range(0, len(seeds), size):
            reading = self.model.read(seeds[start : start + size])
            self.tracker.update(reading, reading.finite)
            self._witnesses.add(seeds[start : start + size], -1 - ids[start : start + size])
            neurons += [reading.neurons] * (start < LANDMARKS)
        if not neurons:
            sample = campaign_inputs.tested.data.subset(
                np.random.default_rng(0).permutation(len(campaign_inputs.tested.data))[:LANDMARKS]
            )
            readings = list(self.model.read_all(sample.images, size))
            neurons, answers = (
                [each.neurons for each in readings],
                torch.cat([each.logits.argmax(1) for each in readings]),
            )
            labels = answers.cpu().numpy() if sample.labels is None else sample.labels
        return FeatureProjection(self.model, torch.cat(neurons)[:LANDMARKS], labels[:LANDMARKS])

    def _gather_constants(self) -> dict[str, Arrays]:
        baseline = {key: bits for key, bits in self.tracker.state().items() if key.endswith("/covered")}
        constants = {"map": self._atlas.landmarks, "baseline": baseline}
        if profile := self.tracker.space.profile:
            constants["profile"] = {name: values.numpy() for name, values in vars(profile).items()}
        return constants

    def step(self) -> str | None:
        """Try one batch. Once the budget is spent, does nothing and says why."""
        if self._origin is None:
            self._origin = time.perf_counter() - self.progress.seconds
        if reason := self._budget_spent():
            return reason
        rng = np.random.default_rng([self.settings.random_seed, self.progress.step + 1])
        proposal = self._propose(rng)
        if proposal is None:
            return f"The budget of {self.settings.budget.passes:,} passes cannot pay for the next input."
        outcome = _to_outcome(self.assess(proposal), self.model.classes)
        self._witnesses.add(proposal.images, self.progress.inputs + 1 + np.arange(len(proposal.images)))
        if self.settings.precision != "float32" and (outcome.failed | outcome.non_finite).any():
            self._recheck(proposal, outcome)
        self.strategy.observe(rng, proposal, outcome)
        refereed = self._ledger.record(proposal, outcome, self.progress)
        self._tally.add(proposal, outcome)
        self._advance(proposal, outcome, refereed, time.perf_counter() - self._origin)
        return None

    @property
    def _batch_size(self) -> int:
        return min(self.setup.batch_size, self.model.batch_limit.size)

    def _propose(self, rng: np.random.Generator) -> Proposal | None:
        while True:
            size = self._batch_size
            try:
                return self.strategy.propose(rng, self._allowance())
            except (RuntimeError, MemoryError) as error:
                self.model.batch_limit.halve(size, error)

    def assess(self, proposal: Proposal) -> Tensor:
        """Read, judge and cover, without waiting for the device. Returns `Outcome` as one matrix."""
        reading = self.model.read(proposal.images, self.settings.precision)
        allowed = satisfies(self.settings.constraint, proposal.images, proposal.references)
        verdict = judge(reading, proposal.labels, allowed, self.model.tie)
        answers = [peer.predict(proposal.images) for peer in self._peers]
        if answers:
            verdict = verdict.against(torch.stack(answers, 1), proposal.labels)
        if self.tracker.needs_parents and proposal.parents is not None:
            # Read again, not kept: a corpus of neurons would outgrow its images. The parent's pass is paid already.
            reading = replace(reading, parents=self.model.read(proposal.parents, self.settings.precision).neurons)
        counted = verdict.counted(self.settings.counted)
        guiding_gain, place = self.tracker.update(reading, counted)[0], self._atlas.place(reading.neurons)
        columns = (verdict.valid, counted, verdict.failed, verdict.non_finite, verdict.prediction, verdict.margin)
        return torch.column_stack([each.float() for each in (*columns, guiding_gain, place, reading.logits, *answers)])

    def _recheck(self, proposal: Proposal, outcome: Outcome) -> None:
        """What failed in reduced precision is judged again in float32, which has the last word."""
        rows = np.flatnonzero(outcome.failed | outcome.non_finite)
        picks = torch.from_numpy(rows).to(self.model.device)
        reading, labels = self.model.read(proposal.images[picks]), proposal.labels[picks]
        verdict = judge(reading, labels, torch.ones_like(labels, dtype=torch.bool), self.model.tie)
        if self._peers:
            verdict = verdict.against(torch.from_numpy(outcome.answers[rows]).to(labels.device), labels)
        for name in ("valid", "failed", "non_finite", "prediction", "margin"):
            getattr(outcome, name)[rows] = getattr(verdict, name).cpu().numpy()
        outcome.logits[rows] = reading.logits.cpu().numpy()

    def _allowance(self) -> Allowance:
        budget, spent = self.settings.budget, self.progress
        return Allowance(
            min(self._batch_size, math.inf if budget.inputs is None else budget.inputs - spent.inputs),
            math.inf if budget.passes is None else budget.passes - spent.passes,
        )

    def _budget_spent(self) -> str | None:
        budget, guide = self.settings.budget, self.settings.guide.spelling
        if budget.coverage_only:
            return "Measured the coverage of the seeds."
        if budget.coverage is not None and self.progress.coverage[guide] >= budget.coverage:
            return f"Reached the target of {budget.coverage:.1%} {guide}."
        if self._ledger.full:
            return (
                f"Reached the limit of {self._ledger.limit:,} stored findings. Narrow the mutators, or use fewer seeds."
            )
        for unit in ("inputs", "passes", "seconds"):
            limit = getattr(budget, unit)
            if limit is not None and getattr(self.progress, unit) >= limit:
                return f"Spent the budget of {limit:,.12g} {unit}."
        return None

    def _advance(self, proposal: Proposal, outcome: Outcome, refereed: int, seconds: float) -> None:
        before, pairs = self.progress, self._ledger.pairs
        self.progress = replace(
            before,
            step=before.step + 1,
            inputs=before.inputs + len(proposal.passes),
            passes=before.passes + int(proposal.passes.sum()),
            referee_passes=before.referee_passes + refereed,
            seconds=seconds,
            invalid=before.invalid + int(outcome.invalid.sum()),
            non_finite=before.non_finite + int(outcome.non_finite.sum()),
            dropped=before.dropped + int((outcome.valid & ~outcome.failed & (outcome.margin < 0)).sum()),
            failures=before.failures + int(outcome.failed.sum()),
            findings=len(pairs["key"]),
            confirmed=int(np.count_nonzero(pairs["confirmed"])),
            seeds_broken=self._ledger.seeds_broken,
            corpus=self.strategy.corpus_size,
            batch_size=self._batch_size,
            coverage=self.tracker.compute(),
        )
        if outcome.gain.any():
            self.progress.last_gain_seconds, self.progress.last_gain_inputs = seconds, self.progress.inputs
        self._curve.append(self.progress)

    def drain_commit_batch(self) -> CommitBatch:
        """What happened since the last call, and the state to resume from."""
        state = nest("coverage", self.tracker.state()) | nest("strategy", self.strategy.state())
        changing = nest("pairs", self._ledger.pairs) | nest("tally", self._tally.arrays)
        state |= {name: array.copy() for name, array in changing.items()}  # it may be written while the search goes on
        curve, self._curve = self._curve, []
        journal = (self._ledger.lookalikes or self.strategy).journal()
        return CommitBatch(
            curve, *self._ledger.drain(), state, *journal, *self._witnesses.drain(), self._ledger.drain_non_finite()
        )

    @property
    def steps_done(self) -> int:
        return self.progress.step

    def commit(self, store: CampaignStore, state: RunState, reason: str) -> None:
        if self.progress.step == 0 and store.setup() is None:
            store.begin(self.setup, self.drawn, self._constants)
        self._scribe.write(
            partial(store.commit, self.drain_commit_batch(), state, reason), wait=state != RunState.RUNNING
        )

    def close(self) -> None:
        self._scribe.close()

    def restore(self, progress: Progress, state: Arrays, journal: Sequence[Arrays]) -> None:
        self.progress, self._curve = progress, []
        self.model.batch_limit.size = min(self.model.batch_limit.size, progress.batch_size)
        self._witnesses.drain()  # the seeds', which are stored already
        self.tracker.restore(unnest("coverage", state))
        self.strategy.restore(unnest("strategy", state), journal)
        if self._ledger.lookalikes:
            self._ledger.lookalikes.restore(journal)
        self._ledger.restore(unnest("pairs", state))
        self._tally.arrays = unnest("tally", state)


def _to_outcome(matrix: Tensor, classes: int) -> Outcome:
    columns, place, logits, answers = np.split(matrix.cpu().numpy(), [7, 9, 9 + classes], axis=1)
    (valid, counted, failed, non_finite), (prediction, margin, gain) = columns.T[:4] > 0, columns.T[4:]
    judged = valid, counted, failed, prediction.astype(np.int64), margin, non_finite
    return Outcome(*judged, gain, logits, answers.astype(np.int64), place)
