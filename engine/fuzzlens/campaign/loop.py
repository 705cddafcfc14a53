"""The one loop: propose, read, judge, cover, observe, record."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.atlas import LANDMARKS, Atlas
from fuzzlens.campaign.ledger import Ledger
from fuzzlens.campaign.parts import Parts
from fuzzlens.campaign.subject import Report, silent
from fuzzlens.campaign.tally import Tally
from fuzzlens.campaign.witnesses import Witnesses
from fuzzlens.coverage import Tracker
from fuzzlens.mutators import build_mutator
from fuzzlens.oracle import judge, satisfies
from fuzzlens.records import Arrays, Checkpoint, Progress, State, nest, unnest
from fuzzlens.runs import CampaignStore
from fuzzlens.strategies import Allowance, Outcome, Proposal, Workbench, build_strategy


class Campaign:
    """A search in memory. It starts with the seeds' own coverage as step 0."""

    commit_seconds = 0.4

    def __init__(self, parts: Parts, report: Report = silent) -> None:
        self.settings, self.model, self.drawn = parts.settings, parts.subject.model, parts.drawn
        self.tracker, self._peers = Tracker(self.settings.tracked, parts.subject.space(report)), parts.peers
        seeds, labels = parts.stacked_seeds()
        mutators, guide = list(map(build_mutator, self.settings.mutators)), self.settings.guide.spelling
        size, criterion = parts.subject.batch_size, self.tracker.criteria[guide]
        bench = Workbench(seeds, labels, mutators, self.model, parts.peers, criterion, size, parts.generator)
        self.strategy = build_strategy(self.settings.strategy, bench)
        operators, ids = self.strategy.operators, np.array([seed.id for seed in parts.seeds], np.int64)
        self.setup = parts.describe(self.tracker, [operator.name for operator in operators])
        self._ledger = Ledger(seeds, ids, operators, self.model.classes, parts.referee)
        self._tally = Tally(len(operators), len(seeds))
        self._witnesses = Witnesses(self.tracker)
        self._atlas = self._cover_seeds(parts, seeds, ids, labels)
        self._constants = self._gather_constants()
        self.progress = Progress(corpus=len(seeds), coverage=self.tracker.compute())
        self._curve = [self.progress]
        self._origin: float | None = None

    def _cover_seeds(self, parts: Parts, seeds: Tensor, ids: np.ndarray, labels: np.ndarray) -> Atlas:
        """The first seeds are also the map's real images. A generator has none, so a sample of the data stands in."""
        size, neurons = parts.subject.batch_size, []
        for start in range(0, len(seeds), size):
            reading = self.model.read(seeds[start : start + size])
            self.tracker.update(reading, reading.finite)
            self._witnesses.add(seeds[start : start + size], -1 - ids[start : start + size])
            neurons += [reading.neurons] * (start < LANDMARKS)
        if not neurons:
            sample = parts.subject.data.subset(
                np.random.default_rng(0).permutation(len(parts.subject.data))[:LANDMARKS]
            )
            readings = list(self.model.read_all(sample.images, size))
            neurons, answers = (
                [each.neurons for each in readings],
                torch.cat([each.logits.argmax(1) for each in readings]),
            )
            labels = answers.cpu().numpy() if sample.labels is None else sample.labels
        return Atlas(self.model, torch.cat(neurons)[:LANDMARKS], labels[:LANDMARKS])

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
        proposal = self.strategy.propose(rng, self._allowance())
        if proposal is None:
            return f"The budget of {self.settings.budget.passes:,} passes cannot pay for the next input."
        outcome = _to_outcome(self.assess(proposal), self.model.classes)
        self.strategy.observe(rng, proposal, outcome)
        refereed = self._ledger.record(proposal, outcome, self.progress.inputs)
        self._tally.add(proposal, outcome)
        self._witnesses.add(proposal.images, self.progress.inputs + 1 + np.arange(len(proposal.images)))
        self._advance(proposal, outcome, refereed, time.perf_counter() - self._origin)
        return None

    def assess(self, proposal: Proposal) -> Tensor:
        """Read, judge and cover, without waiting for the device. Returns `Outcome` as one matrix."""
        reading = self.model.read(proposal.images)
        allowed = satisfies(self.settings.constraint, proposal.images, proposal.references)
        verdict = judge(reading, proposal.labels, allowed, self.model.tie)
        answers = [peer.predict(proposal.images) for peer in self._peers]
        if answers:
            verdict = verdict.against(torch.stack(answers, 1), proposal.labels)
        if self.tracker.needs_parents and proposal.parents is not None:
            # Read again, not kept: a corpus of neurons would outgrow its images. The parent's pass is paid already.
            reading = replace(reading, parents=self.model.read(proposal.parents).neurons)
        counted = verdict.counted(self.settings.counted)
        guiding_gain = self.tracker.update(reading, counted)[0]
        columns = (verdict.valid, counted, verdict.failed, verdict.prediction, verdict.margin, guiding_gain)
        place = self._atlas.place(reading.neurons)
        return torch.column_stack([column.float() for column in (*columns, place, reading.logits, *answers)])

    def _allowance(self) -> Allowance:
        budget, spent = self.settings.budget, self.progress
        return Allowance(
            math.inf if budget.inputs is None else budget.inputs - spent.inputs,
            math.inf if budget.passes is None else budget.passes - spent.passes,
        )

    def _budget_spent(self) -> str | None:
        budget, guide = self.settings.budget, self.settings.guide.spelling
        if budget.coverage_only:
            return "Measured the coverage of the seeds."
        if budget.coverage is not None and self.progress.coverage[guide] >= budget.coverage:
            return f"Reached the target of {budget.coverage:.1%} {guide}."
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
            invalid=before.invalid + int((~outcome.valid).sum()),
            dropped=before.dropped + int((outcome.valid & ~outcome.failed & (outcome.margin < 0)).sum()),
            failures=before.failures + int(outcome.failed.sum()),
            findings=len(pairs["key"]),
            confirmed=int(pairs["confirmed"].sum()),
            seeds_broken=self._ledger.seeds_broken,
            corpus=self.strategy.corpus_size,
            coverage=self.tracker.compute(),
        )
        if outcome.gain.any():
            self.progress.last_gain_seconds, self.progress.last_gain_inputs = seconds, self.progress.inputs
        self._curve.append(self.progress)

    def checkpoint(self) -> Checkpoint:
        """What happened since the last call, and the state to resume from."""
        state = nest("coverage", self.tracker.state()) | nest("strategy", self.strategy.state())
        state |= nest("pairs", self._ledger.pairs) | nest("tally", self._tally.arrays)
        curve, self._curve = self._curve, []
        journal = (self._ledger.lookalikes or self.strategy).journal()
        return Checkpoint(curve, *self._ledger.drain(), state, *journal, *self._witnesses.drain())

    @property
    def steps_done(self) -> int:
        return self.progress.step

    def commit(self, store: CampaignStore, state: State, reason: str) -> None:
        if self.progress.step == 0 and store.setup() is None:
            store.begin(self.setup, self.drawn, self._constants)
        store.commit(self.checkpoint(), state, reason)

    def close(self) -> None:
        """It starts nothing."""

    def restore(self, progress: Progress, state: Arrays, journal: Sequence[Arrays]) -> None:
        self.progress, self._curve = progress, []
        self._witnesses.drain()  # the seeds', which are stored already
        self.tracker.restore(unnest("coverage", state))
        self.strategy.restore(unnest("strategy", state), journal)
        if self._ledger.lookalikes:
            self._ledger.lookalikes.restore(journal)
        self._ledger.pairs, self._tally.arrays = unnest("pairs", state), unnest("tally", state)


def _to_outcome(matrix: Tensor, classes: int) -> Outcome:
    columns, place, logits, answers = np.split(matrix.cpu().numpy(), [6, 8, 8 + classes], axis=1)
    valid, counted, failed, prediction, margin, gain = columns.T
    flags = valid > 0, counted > 0, failed > 0
    return Outcome(*flags, prediction.astype(np.int64), margin, gain, logits, answers.astype(np.int64), place)
