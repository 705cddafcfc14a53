"""The loop that every strategy shares: propose, read, judge, cover, observe, record."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.search import outcome_matrix
from fuzzlens.campaign.search.background_writer import BackgroundWriter
from fuzzlens.campaign.search.causes import CauseFinder
from fuzzlens.campaign.search.distinction import Distinction
from fuzzlens.campaign.search.effort import SearchEffort
from fuzzlens.campaign.search.first_hits import FirstHits
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.search.projection import LANDMARKS, FeatureProjection
from fuzzlens.campaign.search.recorder import FindingRecorder
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.coverage import Tracker
from fuzzlens.coverage.tracker import NoGuide
from fuzzlens.loading.basis import Basis
from fuzzlens.models.transfers import download, upload
from fuzzlens.oracle import judge, satisfies
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import Arrays, CommitBatch, Fact, Progress, RunState, input_number_of_seed, nest, unnest
from fuzzlens.runs.job import Job
from fuzzlens.strategies import Allowance, Outcome, Proposal, SearchContext, build_strategy


class Campaign(Job):
    """A search for failures, held in memory. Step 0 is the coverage of the seeds alone.

    A *seed* is a real image that the model classifies correctly. An *input* is an image that the strategy made,
    and a *failure* is an input that stays close enough to its seed and is misclassified.
    """

    commit_seconds = 0.4

    def __init__(self, campaign_inputs: CampaignInputs, on_progress: ProgressCallback = silent) -> None:
        tested = campaign_inputs.tested
        self.settings = campaign_inputs.settings
        self.model = tested.model
        self.drawn = campaign_inputs.drawn
        self.facts = campaign_inputs.facts
        self._peers = campaign_inputs.peers
        self._inputs = campaign_inputs
        # Coverage and the strategies' choices rest on more than the answer, so they are rounded only on request.
        self._precision = "float32" if self.settings.precision == "auto" else self.settings.precision
        self.tracker = Tracker(campaign_inputs.criteria, tested.space(on_progress))
        guide = self.tracker.criteria.get(self.settings.guide.spelling)
        self._guide = guide or NoGuide(self.settings.guide, self.tracker.space)

        seeds, labels = campaign_inputs.stacked_seeds()
        seed_ids = np.array([seed.id for seed in campaign_inputs.seeds], np.int64)
        context = SearchContext(
            seeds=seeds,
            labels=labels,
            mutators=campaign_inputs.build_mutators(),
            model=self.model,
            peers=self._peers,
            guide=self._guide,
            constraint=self.settings.constraint,
            batch_size=tested.batch_size,
            generator=campaign_inputs.generator,
            seed_tops=[seed.top for seed in campaign_inputs.seeds],
        )
        self.strategy = build_strategy(self.settings.strategy, context)
        operators = self.strategy.operators
        self.setup = campaign_inputs.describe(self.tracker, [operator.name for operator in operators])

        host_seeds = seeds.cpu()
        distinction = Distinction(self.settings, operators)
        self._recorder = FindingRecorder(
            host_seeds, seed_ids, operators, self.model.classes, campaign_inputs.referee, distinction
        )
        self._causes = CauseFinder(context, seed_ids, self.settings.constraint)
        self._effort = SearchEffort(len(operators), host_seeds)
        self._first_hits = FirstHits(self.tracker)
        if len(seeds):
            seed_features = self._cover_seeds(seeds, seed_ids)
            self._projection = FeatureProjection(self.model, seed_features, labels[:LANDMARKS])
        else:
            self._projection = FeatureProjection.of_sample(self.model, tested.data, tested.batch_size)
        self._constants = self._gather_constants()

        fitting = campaign_inputs.pattern_fitting
        self.progress = Progress(
            passes=fitting.passes if fitting else 0,
            corpus=len(seeds),
            batch_size=self._batch_size,
            coverage=self.tracker.compute(),
        )
        self._unsaved_progress = [self.progress]
        self._clock_start: float | None = None
        # A writer thread gains nothing on a CPU, where it would compete with the search.
        self._writer = BackgroundWriter(overlap=self.model.device.type != "cpu")

    def _cover_seeds(self, seeds: Tensor, seed_ids: np.ndarray) -> Tensor:
        """Add the seeds to the coverage. Returns the features of the first `LANDMARKS` of them."""
        features = []
        for start in range(0, len(seeds), self.setup.batch_size):
            rows = slice(start, start + self.setup.batch_size)
            reading = self.model.read(seeds[rows])
            self.tracker.update(reading, reading.finite)
            self._first_hits.add(seeds[rows].cpu(), input_number_of_seed(seed_ids[rows]))
            if start < LANDMARKS:
                features.append(reading.features)
        return torch.cat(features)[:LANDMARKS]

    def _gather_constants(self) -> dict[str, Arrays]:
        """What the pages need and the search never changes: the map, the seeds' coverage and the profile."""
        baseline = {key: bits for key, bits in self.tracker.state().items() if key.endswith("/covered")}
        constants = {"map": self._projection.landmarks, "baseline": baseline}
        profile = self.tracker.space.profile
        if profile:
            constants["profile"] = {name: values.numpy() for name, values in vars(profile).items()}
        return constants

    def step(self) -> str | None:
        """Try one batch of inputs. If the campaign is over, do nothing and return the reason as a sentence."""
        if self._clock_start is None:
            self._clock_start = time.perf_counter() - self.progress.seconds
        reason = self._reason_to_end()
        if reason:
            return reason

        # The random generator depends on the step's number alone, so a resumed run makes the same choices.
        rng = np.random.default_rng([self.settings.random_seed, self.progress.step + 1])
        proposal = self._propose(rng)
        if proposal is None:
            return f"The budget of {self.settings.budget.passes:,} passes cannot pay for the next input."

        on_host, outcome, coverage = self._fetch(proposal, self.assess(proposal))
        if self._precision != "float32":
            self._recheck_in_float32(proposal, outcome)
        self.strategy.observe(rng, proposal, outcome)

        input_numbers = self.progress.inputs + 1 + np.arange(len(proposal.images))
        self._first_hits.add(on_host.images, input_numbers)
        referee_passes = self._recorder.record(on_host, outcome, self.progress)
        self._effort.add(proposal, outcome)
        self._update_progress(proposal, outcome, coverage, referee_passes, time.perf_counter() - self._clock_start)
        return None

    def _reason_to_end(self) -> str | None:
        budget = self.settings.budget
        if budget.coverage_only:
            return "Measured the coverage of the seeds."
        if budget.coverage is not None:
            guide = self.settings.guide.spelling
            if self.progress.coverage[guide] >= budget.coverage:
                return f"Reached the target of {budget.coverage:.1%} {guide}."
        if self._recorder.full:
            advice = "Narrow the mutators, or use fewer seeds."
            return f"Reached the limit of {self._recorder.limit:,} stored findings. {advice}"
        for unit in ("inputs", "passes", "seconds"):
            limit = getattr(budget, unit)
            if limit is not None and getattr(self.progress, unit) >= limit:
                return f"Spent the budget of {limit:,.12g} {unit}."
        return None

    @property
    def _batch_size(self) -> int:
        return min(self.setup.batch_size, self.model.batch_limit.size)

    def _propose(self, rng: np.random.Generator) -> Proposal | None:
        """Ask the strategy for the next images. If memory runs out, halve the batch and ask again."""
        while True:
            batch_size = self._batch_size
            try:
                return self.strategy.propose(rng, self._allowance())
            except (RuntimeError, MemoryError) as error:
                self.model.batch_limit.halve(batch_size, error)  # raises any error that is not about memory

    def _allowance(self) -> Allowance:
        budget = self.settings.budget
        inputs_left = math.inf if budget.inputs is None else budget.inputs - self.progress.inputs
        passes_left = math.inf if budget.passes is None else budget.passes - self.progress.passes
        return Allowance(inputs=min(self._batch_size, inputs_left), passes=passes_left)

    def assess(self, proposal: Proposal) -> Tensor:
        """Run the model on the proposed images, judge its answers and update the coverage.

        Nothing here waits for the device. The results are one matrix, which `outcome_matrix` describes.
        """
        reading = proposal.reading or self.model.read(proposal.images, self._precision)
        within_constraint = satisfies(self.settings.constraint, proposal.images, proposal.references)
        judgement = judge(reading, proposal.labels, within_constraint, self.model.tie)

        peer_predictions = [peer.predict(proposal.images) for peer in self._peers]
        if peer_predictions:
            judgement = judgement.against(torch.stack(peer_predictions, dim=1), proposal.labels)

        if self.tracker.needs_parents and proposal.parents is not None:
            # The parents are read again because keeping every corpus image's neurons would take too much memory.
            parents = self.model.read(proposal.parents, self._precision)
            reading = replace(reading, parents=parents.neurons)
        counted = judgement.counted(self.settings.counted)
        gains = self.tracker.update(reading, counted)
        # The guiding criterion is the first that is tracked, if it is tracked at all.
        gain = self._guide.update(reading, counted) if isinstance(self._guide, NoGuide) else gains[0]

        return outcome_matrix.pack(
            judgement,
            counted=counted,
            gain=gain,
            place=self._projection.place(reading.features),
            logits=reading.logits,
            peer_predictions=peer_predictions,
        )

    def _fetch(self, proposal: Proposal, matrix: Tensor) -> tuple[Proposal, Outcome, dict[str, float]]:
        """The proposal, its outcome and the coverage on the host, which they reach in one transfer."""
        tensors = {name: value for name, value in vars(proposal).items() if isinstance(value, Tensor)}
        totals = {f"total of {name}": total for name, total in self.tracker.totals.items()}
        fetched = download({"outcome": matrix, **tensors, **totals})
        own_tensors: dict[str, Any] = {name: fetched[name] for name in tensors}
        on_host = replace(proposal, **own_tensors)
        outcome = outcome_matrix.unpack(fetched["outcome"], self.model.classes)
        coverage = self.tracker.compute({name: fetched[f"total of {name}"] for name in self.tracker.totals})
        return on_host, replace(outcome, proposal=on_host), coverage

    def _recheck_in_float32(self, proposal: Proposal, outcome: Outcome) -> None:
        """Judge again in float32 whatever failed in reduced precision, and overwrite its rows of `outcome`."""
        rows = np.flatnonzero(outcome.failed | outcome.non_finite)
        if len(rows) == 0:
            return
        device_rows = upload(rows, self.model.device)
        reading = self.model.read(proposal.images[device_rows])
        labels = proposal.labels[device_rows]
        within_constraint = torch.ones_like(labels, dtype=torch.bool)  # or they would not have failed
        judgement = judge(reading, labels, within_constraint, self.model.tie)
        if self._peers:
            peer_predictions = upload(outcome.answers[rows], labels.device)
            judgement = judgement.against(peer_predictions, labels)
        fetched = download({**vars(judgement), "logits": reading.logits})
        for name in ("valid", "failed", "non_finite", "prediction", "margin", "logits"):
            getattr(outcome, name)[rows] = fetched[name].numpy()

    def _update_progress(
        self, proposal: Proposal, outcome: Outcome, coverage: dict[str, float], referee_passes: int, seconds: float
    ) -> None:
        before = self.progress
        self.progress = replace(
            before,
            step=before.step + 1,
            inputs=before.inputs + len(proposal.images),
            passes=before.passes + int(proposal.passes.sum()),
            referee_passes=before.referee_passes + referee_passes,
            seconds=seconds,
            invalid=before.invalid + int(outcome.invalid.sum()),
            non_finite=before.non_finite + int(outcome.non_finite.sum()),
            dropped=before.dropped + int(outcome.dropped.sum()),
            failures=before.failures + int(outcome.failed.sum()),
            findings=len(self._recorder.table),
            confirmed=self._recorder.table.confirmed_count,
            seeds_broken=self._recorder.seeds_broken,
            corpus=self.strategy.corpus_size,
            batch_size=self._batch_size,
            coverage=coverage,
        )
        if outcome.gain.any():
            self.progress.last_gain_seconds = seconds
            self.progress.last_gain_inputs = self.progress.inputs
        self._unsaved_progress.append(self.progress)

    @property
    def steps_done(self) -> int:  # type: ignore[override]
        return self.progress.step

    def drain_commit_batch(self) -> CommitBatch:
        """What has happened since the last call, and the state to resume from."""
        curve = self._unsaved_progress
        self._unsaved_progress = []
        findings, superseded, repeats = self._recorder.drain()
        first_hits, thumbnails = self._first_hits.drain()
        # A run has one journal: of generated images if it has no seeds, and otherwise of the strategy's corpus.
        if self._recorder.near_duplicates:
            journal, journal_floor = self._recorder.near_duplicates.journal()
        else:
            journal, journal_floor = self.strategy.journal()
        return CommitBatch(
            curve=curve,
            findings=self._causes.with_causes(findings),
            superseded=superseded,
            repeats=repeats,
            state=self._state(),
            journal=journal,
            journal_floor=journal_floor,
            first_hits=first_hits,
            thumbnails=thumbnails,
            non_finite=self._recorder.drain_non_finite(),
        )

    def _state(self) -> Arrays:
        """Copies of all that a step changes, since they may be written while the search goes on."""
        return {
            **nest("coverage", self.tracker.state()),
            **nest("strategy", self.strategy.state()),
            **nest("pairs", self._recorder.table.state()),
            **nest("tally", self._effort.state()),
        }

    def restore(self, progress: Progress, state: Arrays, journal: Sequence[Arrays]) -> None:
        """Carry on from what an earlier `drain_commit_batch` gave."""
        self.progress = progress
        self._unsaved_progress = []
        self.model.batch_limit.size = min(self.model.batch_limit.size, progress.batch_size)
        self._first_hits.drain()  # the seeds', which are stored already
        self.tracker.restore(unnest("coverage", state))
        self.strategy.restore(unnest("strategy", state), journal)
        if self._recorder.near_duplicates:
            self._recorder.near_duplicates.restore(journal)
        self._recorder.restore(unnest("pairs", state))
        self._effort.arrays = unnest("tally", state)

    def commit(self, store: CampaignStore, state: RunState, reason: str) -> None:
        if self.progress.step == 0 and store.setup() is None:
            if (files := self._inputs.tested.data.files) is not None:
                store.set_meta(seed_files={seed.id: str(files[seed.id]) for seed in self.drawn})
            store.begin(self.setup, self.drawn, self._constants)
        write = partial(store.commit, self.drain_commit_batch(), state, reason)
        self._writer.write(write, wait=state != RunState.RUNNING)

    def basis(self) -> Basis:
        return self._inputs.basis

    def account(self) -> list[Fact]:
        return self.facts

    def close(self) -> None:
        self._writer.close()
