"""Judging a run's stored findings, the most useful first, as a job that can be paused and resumed."""

import time
from collections import deque
from dataclasses import replace

import torch

from fuzzlens.campaign import verdicts
from fuzzlens.campaign.search import referees
from fuzzlens.campaign.search.referees import REFEREE_TOPICS, AnyReferee
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.verdicts import Aftermath, Judged, Turn
from fuzzlens.errors import SettingsError
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.loading.second_models import open_referee
from fuzzlens.models.devices import pick_device
from fuzzlens.models.pixels import to_device
from fuzzlens.oracle import Referee
from fuzzlens.oracle.learnt import LearntReferee
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import NO_SEED, USELESS_REFEREE, Arrays, Fact, RunState, Setup, warnings_in
from fuzzlens.runs import control
from fuzzlens.runs.job import Job
from fuzzlens.runs.progress import duration
from fuzzlens.text import distinct

_CPU = torch.device("cpu")
_LEAST_TURNS = 8
_LOOKS_AT_THE_BACKLOG = 50  # the order is worked out again about so often in a long backlog, as that reads all of it
_JUDGED_BEFORE_AN_ESTIMATE = 5


class Judge:
    """Shows a run's waiting findings to a referee, and stores its verdicts."""

    def __init__(self, store: CampaignStore, referee: AnyReferee) -> None:
        self._store = store
        self._findings = store.findings
        self._referee = referee
        self._turns: deque[Turn] = deque()
        self._unsaved: list[Judged] = []
        self._judged_count = 0
        self._seconds = 0.0
        self._only_repeats_are_left = False

    def judge_next(self) -> bool:
        """Judge the most useful finding that waits. False if none does."""
        start = time.perf_counter()
        if not self._turns:
            self.save()
            waiting, _ = verdicts.backlog(self._store.folder)
            count = max(_LEAST_TURNS, waiting // _LOOKS_AT_THE_BACKLOG)
            self._turns = deque(verdicts.next_turns(self._store.folder, count))
        if not self._turns:
            return False
        turn = self._turns.popleft()
        self._unsaved.append(self._judge(turn.id))
        self._only_repeats_are_left = turn.is_repeat
        self._judged_count += 1
        self._seconds += time.perf_counter() - start
        return True

    def _judge(self, finding_id: int) -> Judged:
        """One at a time, because the other images of a batch would move the last bits of the probability."""
        finding = self._findings.get(finding_id)
        assert finding is not None
        seed = finding.image if finding.seed_id == NO_SEED else self._store.seed(finding.seed_id).image
        prediction, support = self._referee.opinion(
            to_device(finding.image[None], _CPU), torch.tensor([finding.label]), to_device(seed[None], _CPU)
        )
        verdict = self._referee.calibration.verdict(finding.label, float(support))
        return Judged(verdict, int(prediction), float(support), finding_id)

    def forget_the_order(self) -> None:
        """Have it worked out afresh, because the search has stored more findings."""
        self._turns.clear()

    def save(self) -> None:
        if self._unsaved:
            verdicts.record(self._store.folder, self._unsaved)
            self._unsaved = []

    def position(self) -> tuple[str, float]:
        """What a run's status says while only judging is left, and the share of it that is done."""
        waiting, total = verdicts.backlog(self._store.folder)
        activity = "Judging repeats of confirmed weaknesses" if self._only_repeats_are_left else "Judging the findings"
        text = f"{activity}: {total - waiting:,} of {total:,}"
        if self._judged_count >= _JUDGED_BEFORE_AN_ESTIMATE:
            text += f", about {duration(waiting * self._seconds / self._judged_count)} left"
        return text, 1 - waiting / max(1, total)


class Judging(Job):
    """The job of a campaign whose search is over. With no `referee`, it only puts the run back as it was.

    `appointment` is for a referee that is new to the run: the run's new settings, and the facts about that referee.
    """

    def __init__(
        self,
        store: CampaignStore,
        aftermath: Aftermath,
        referee: AnyReferee | None,
        appointment: tuple[CampaignSettings, list[Fact]] | None = None,
    ) -> None:
        self._aftermath = aftermath
        self._referee = referee
        self._appointment = appointment
        self._judge = Judge(store, referee) if referee else None
        self.steps_done = store.last_step()
        self._facts = store.tested()

    @classmethod
    def prepare(
        cls, store: CampaignStore, aftermath: Aftermath, supplied: InMemoryInputs, on_progress: ProgressCallback
    ) -> "Judging":
        """Make the referee ready, and change nothing in the run. This sets torch's thread count to the run's."""
        setup = store.require_setup()
        torch.set_num_threads(setup.threads)  # sums are split by thread, so the count changes their last bits
        if aftermath.request is None:
            on_progress("Loading the referee", 0)
            return cls(store, aftermath, referees.reopen(store, pick_device(store.settings.device), supplied.referee))
        settings = CampaignSettings.build(aftermath.request)
        referee, facts = _new_referee(store, setup, settings, supplied, on_progress)
        return cls(store, aftermath, referee, (settings, facts))

    def step(self) -> str | None:
        if self._judge and self._judge.judge_next():
            return None
        return "Nothing is left to judge."

    def commit(self, store: CampaignStore, state: RunState, reason: str) -> None:
        if self._appointment:
            self._appoint(store, *self._appointment)
            self._appointment = None
        if self._judge:
            self._judge.save()
        if state == RunState.FINISHED:
            verdicts.conclude(store.folder, self._aftermath)
        elif state == RunState.RUNNING and self._judge:
            text, share = self._judge.position()
            store.mark(state, text, share=share)
        else:
            store.mark(state, reason)

    def _appoint(self, store: CampaignStore, settings: CampaignSettings, referee_facts: list[Fact]) -> None:
        setup = store.require_setup()
        assert self._referee is not None
        old_facts = store.tested()
        kept_facts = [fact for fact in old_facts if not _is_about_the_referee(fact)]
        outdated = {USELESS_REFEREE, *warnings_in(filter(_is_about_the_referee, old_facts))}
        kept_warnings = [warning for warning in setup.warnings if warning not in outdated]
        setup = with_later_referee(
            replace(setup, warnings=[*kept_warnings, *warnings_in(referee_facts)]), self._referee
        )
        facts = [*kept_facts, *referee_facts]
        verdicts.appoint(store.folder, self._aftermath, settings, setup, facts, learnt_arrays(self._referee))
        store.settings = settings

    def account(self) -> list[Fact]:
        return self._facts


def with_later_referee(setup: Setup, referee: AnyReferee) -> Setup:
    """A run's set-up, with a referee that judges its findings after they were stored."""
    outputs = {"referee": referee.model.output_settings} if isinstance(referee, Referee) else {}
    kept_outputs = {role: output for role, output in setup.outputs.items() if role != "referee"}
    return replace(
        setup,
        referee=referee.name,
        calibration=referee.calibration.plain(),
        judged_later=True,
        hashes={**setup.hashes, "referee": referee.digest},
        outputs={**kept_outputs, **outputs},
    )


def learnt_arrays(referee: AnyReferee) -> Arrays:
    return referee.arrays() if isinstance(referee, LearntReferee) else {}


def _is_about_the_referee(fact: Fact) -> bool:
    return fact.about.startswith("Referee ") or (not fact.about and fact.topic in REFEREE_TOPICS)


def _new_referee(
    store: CampaignStore,
    setup: Setup,
    settings: CampaignSettings,
    supplied: InMemoryInputs,
    on_progress: ProgressCallback,
) -> tuple[AnyReferee, list[Fact]]:
    # The model is loaded too, because its classes and its image size say how the labels and the files are read.
    tested = ModelUnderTest.open(settings, supplied)
    has_same_names = not setup.class_names or distinct(tested.data.class_names) == setup.class_names
    if tested.model.classes != setup.classes or not has_same_names:
        raise control.changed(store, "list of classes")
    if tested.data.shape != setup.image_shape:
        raise control.changed(store, "size of the images")
    control.require_unspoilt(store)
    if settings.learns_referee:
        return referees.learn(settings, tested, supplied, on_progress)

    model = open_referee(settings, tested, supplied.referee)
    assert model is not None
    if any(
        digest == model.network.digest for role, digest in setup.hashes.items() if role.startswith(("model", "peer"))
    ):
        raise SettingsError(
            f"{model.network.name} took part in this run's search, so it cannot judge the images that it shaped. "
            "Choose another referee."
        )
    return referees.calibrated(model, settings, tested, supplied)
