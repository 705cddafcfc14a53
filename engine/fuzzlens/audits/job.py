"""An audit as a run: its stages in turn, the quickest and the most telling first."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from fuzzlens.audits import groups, leaks
from fuzzlens.audits.inputs import AuditInputs, Opinion
from fuzzlens.audits.reading import Audited, Work
from fuzzlens.audits.records import Causes, Leak, PatchVerdict
from fuzzlens.audits.reliance import measure_reliance
from fuzzlens.audits.settings import AuditSettings
from fuzzlens.audits.shortcuts import ClassExamination, PatchEvidence
from fuzzlens.audits.store import AuditSetup, AuditStore, image_name, packed
from fuzzlens.audits.suspects import find_suspects
from fuzzlens.data import ImageSet
from fuzzlens.loading.basis import Basis
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.mutators import choose_fill
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import Arrays, Fact, RunState
from fuzzlens.runs.job import Job
from fuzzlens.text import class_name, distinct

_FEWEST_OF_A_CLASS = 8  # with fewer, half of them can neither suggest a patch nor prove one
_MOST_CLASSES = 20
_MOST_TRAINING_IMAGES = 100_000
_MOST_FOR_A_LEARNT_REFEREE = 2000
_ONLY_MISTAKES = Fact(
    "Groups", "A learnt referee is slow, so it reads only the mistakes of so many images, and groups none by likeness."
)
_TOP = 3
_AT_ONCE = 64
_END = object()

Stage = tuple[str, Callable[[], Work[None]]]


class AuditJob(Job):
    """A step is a batch or two. A resumed run reads the images again, and starts its interrupted stage afresh."""

    commit_seconds = 0.5

    def __init__(self, inputs: AuditInputs, on_progress: ProgressCallback) -> None:
        self._inputs = inputs
        tested = inputs.tested
        self._setup = AuditSetup(
            device=tested.model.device.type,
            image_shape=tested.data.shape,
            classes=tested.model.classes,
            class_names=distinct(tested.data.class_names),
            is_labelled=tested.data.labels is not None,
            fill=choose_fill(tested.data.images[inputs.sample.rows[:_AT_ONCE]]),
            fair=inputs.sample.fair,
            all_images=inputs.sample.all_images,
            has_training=inputs.training is not None,
            has_referee=inputs.has_referee,
            can_be_trained=tested.model.network.black_box is None,
            output=tested.model.output_settings,
        )
        self.clean_logits: np.ndarray | None = None  # from whoever has just read the same images
        self._causes = Causes([])
        self._facts = inputs.facts
        self._on_progress = on_progress
        self._seconds = 0.0
        self._activity = "Reading the images"
        self._stage_count = 2  # until the images have been read
        self._work = self._all_work()
        # What has not been committed yet.
        self._constants: dict[str, Arrays] = {}
        self._meta: dict[str, Any] = {}

    @classmethod
    def build(cls, settings: AuditSettings, objects: InMemoryInputs, on_progress: ProgressCallback) -> Self:
        return cls(AuditInputs.open(settings, objects), on_progress)

    def basis(self) -> Basis:
        return self._inputs.basis

    def account(self) -> list[Fact]:
        return self._facts

    def attach(self, store: AuditStore, on_progress: ProgressCallback) -> None:
        self._on_progress = on_progress

    def resume_from(self, store: AuditStore) -> None:
        self.steps_done = store.last_step()
        self._causes = store.causes()
        self._facts = store.tested() or self._facts
        point = store.last_point()
        self._seconds = point.get("seconds", 0.0)
        self._stage_count = point.get("steps", self._stage_count)

    def step(self) -> str | None:
        start = time.perf_counter()
        has_more = next(self._work, _END) is not _END
        self._seconds += time.perf_counter() - start
        return None if has_more else "Finished."

    def commit(self, store: AuditStore, state: RunState, reason: str) -> None:
        point = {
            "step": self.steps_done,
            "steps": self._stage_count,
            "stage": self._activity,
            "seconds": self._seconds,
            "remaining": None,
        }
        store.commit(self._setup, self._causes, self._constants, point, state, reason, **self._meta)
        self._constants = {}
        self._meta = {}

    def _all_work(self) -> Work[None]:
        self._audited = yield from self._inputs.read(self.clean_logits)
        stages = self._stages()
        self._stage_count = len(stages)
        for activity, stage in stages[self.steps_done :]:
            self._activity = activity
            yield from stage()
            self.steps_done += 1
            yield

    def _stages(self) -> list[Stage]:
        searched = classes_to_search(self._audited)
        stages: list[Stage] = [("Reading the images", partial(self._keep_answers, searched))]
        for label in searched:
            name = class_name(label, self._setup.class_names)
            stages.append((f"Looking for a shortcut to {name}", partial(self._search, label)))
        if searched:
            stages.append(("Hiding colours and middles", partial(self._measure_reliance, searched)))
        if self._inputs.training:
            stages.append(("Looking for copies of training images", self._find_leaks))
        if self._setup.is_labelled:
            stages.append(("Looking for wrong labels and weak groups", self._judge_the_mistakes))
        return stages

    def _keep_answers(self, searched: list[int]) -> Work[None]:
        audited = self._audited
        for start in range(0, len(audited.rows), _AT_ONCE):
            rows = audited.rows[start : start + _AT_ONCE].tolist()
            for row, image in zip(rows, audited.images[start : start + _AT_ONCE], strict=True):
                self._constants[image_name(row)] = packed({"image": image})
            yield
        probabilities = _probabilities(audited)
        top = np.argsort(-probabilities, axis=1, kind="stable")[:, :_TOP]
        self._constants["answers"] = {
            "rows": audited.rows,
            "classes": audited.classes,
            "answers": audited.answers,
            "top": np.ascontiguousarray(top),
            "top probabilities": np.take_along_axis(probabilities, top, axis=1),
        }
        files = self._inputs.tested.data.files
        self._meta |= {"files": None if files is None else files[audited.rows].tolist(), "searched": searched}

    def _search(self, label: int) -> Work[None]:
        rng = np.random.default_rng([self._inputs.settings.random_seed, label])
        evidence = yield from ClassExamination(self._audited, label, self._inputs.training, rng).search()
        if evidence:
            self._constants |= constants_of(evidence)
            self._causes = replace(self._causes, patches=[*self._causes.patches, evidence.test])

    def _measure_reliance(self, labels: list[int]) -> Work[None]:
        reliance, pictures = yield from measure_reliance(self._audited, labels)
        self._constants["reliance"] = packed(pictures)
        self._causes = replace(self._causes, reliance=reliance)

    def _find_leaks(self) -> Work[None]:
        training = self._inputs.training
        assert training is not None
        compared = np.sort(np.random.default_rng(0).permutation(len(training))[:_MOST_TRAINING_IMAGES])
        originals = yield from leaks.grey_copies(training.subset(compared).images)
        copies = yield from leaks.grey_copies(self._audited.images)
        found = []
        for number, original in (yield from leaks.find_copies(copies, originals)):
            train_row = int(compared[original])
            train_file = None if training.files is None else training.files[train_row]
            found.append(Leak(int(self._audited.rows[number]), train_row, train_file))
            self._constants[image_name(train_row, of_training=True)] = packed({"image": training.images[train_row]})
            yield
        if len(compared) < len(training):
            self._add_facts([Fact("Copies", f"Only {len(compared):,} training images were compared.", doubtful=True)])
        self._causes = replace(self._causes, leaks=found)

    def _judge_the_mistakes(self) -> Work[None]:
        audited = self._audited
        assert audited.labels is not None
        is_wrong = audited.answers != audited.labels
        is_shown = np.ones(len(is_wrong), bool)
        if self._inputs.settings.learns_referee and len(is_shown) > _MOST_FOR_A_LEARNT_REFEREE:
            is_shown = is_wrong | (np.arange(len(is_wrong)) == 0)
            self._add_facts([_ONLY_MISTAKES])
        opinion = None
        if self._inputs.has_referee:
            shown = ImageSet("", audited.images, None).subset(np.flatnonzero(is_shown)).images
            opinion = yield from self._inputs.opinion(shown, self._on_progress)
            self._add_facts(opinion.facts)
        kinds = yield from self._kinds_of_group(opinion if is_shown.all() else None)
        weak = groups.find_groups(kinds, audited.rows, audited.labels, is_wrong, audited.is_for_search)

        of_referee = opinion.probabilities if opinion else None
        suspects = find_suspects(
            audited.rows[is_shown], audited.labels[is_shown], _probabilities(audited)[is_shown], of_referee
        )
        explained = set(audited.rows[self._is_explained_by_a_shortcut()].tolist())
        unexplained = [suspect for suspect in suspects if suspect.row not in explained]
        self._causes = replace(self._causes, suspects=unexplained, groups=weak)

    def _kinds_of_group(self, opinion: Opinion | None) -> Work[dict[str, list[groups.Candidate]]]:
        audited = self._audited
        looks = []
        for start in range(0, len(audited.rows), _AT_ONCE):
            looks.append(groups.looks_of(audited.images[start : start + _AT_ONCE]))
            yield
        data = self._inputs.tested.data
        sizes = None if data.file_sizes is None else data.file_sizes[audited.rows]
        kinds = groups.by_looks(np.concatenate(looks), sizes)
        kinds |= groups.by_columns({name: cells[audited.rows] for name, cells in data.columns.items()})
        if opinion:
            kinds |= groups.by_likeness(opinion.features, audited.is_for_search & (audited.answers != audited.classes))
        return kinds

    def _is_explained_by_a_shortcut(self) -> np.ndarray:
        """The mistakes that follow a proved mark. They say nothing against their labels, however sure the model is."""
        audited = self._audited
        is_explained = np.zeros(len(audited.rows), bool)
        for test in self._causes.patches:
            if test.verdict == PatchVerdict.SHORTCUT and test.occurrence:
                has_it = np.isin(audited.rows, test.occurrence.rows)
                is_explained |= np.where(has_it, audited.answers == test.label, audited.classes == test.label)
        return is_explained & (audited.answers != audited.classes)

    def _add_facts(self, facts: list[Fact]) -> None:
        self._facts = list(dict.fromkeys([*self._facts, *facts]))
        self._meta["tested"] = [asdict(fact) for fact in self._facts]


def classes_to_search(audited: Audited) -> list[int]:
    """The classes that have enough images, first those that take part in the most mistakes for their size."""
    classes = audited.model.classes
    sizes = np.bincount(audited.classes, minlength=classes + 1)[:classes]
    is_wrong = audited.answers != audited.classes
    involved = np.concatenate([audited.classes[is_wrong], audited.answers[is_wrong]])
    mistakes = np.bincount(involved, minlength=classes + 1)[:classes]
    order = np.argsort(-mistakes / sizes.clip(1), kind="stable")
    is_searchable = (sizes >= _FEWEST_OF_A_CLASS) & (sizes.sum() - sizes >= _FEWEST_OF_A_CLASS)
    return order[is_searchable[order]][:_MOST_CLASSES].tolist()


def constants_of(evidence: PatchEvidence) -> dict[str, Arrays]:
    """What the store keeps of a test besides its record."""
    constants = {f"pictures of {evidence.test.key}": packed(evidence.pictures)}
    if evidence.mark:
        constants[f"mark of {evidence.test.key}"] = evidence.mark.arrays()
    return constants


def _probabilities(audited: Audited) -> np.ndarray:
    """`[N, classes]`. A row with NaN or infinity favours no class."""
    is_finite = np.isfinite(audited.logits).all(1, keepdims=True)
    return softmax(np.where(is_finite, audited.logits, 0), axis=1)
