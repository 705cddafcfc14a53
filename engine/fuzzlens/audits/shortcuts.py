"""Finding one class's most suspicious patch, and testing any patch on images that took no part in finding it.

Real content turns images too. So a model is accused only of a patch that also recurs almost pixel for pixel.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import bdtrc

from fuzzlens.audits.boxes import PixelBox
from fuzzlens.audits.mark import Mark
from fuzzlens.audits.marks import Overlay, best_matches, painted_out
from fuzzlens.audits.patch_search import LARGEST_SHARE, Patch, PatchSearch
from fuzzlens.audits.reading import Audited, Work, read_answers
from fuzzlens.audits.records import Occurrence, PatchTest, PatchVerdict, Tally
from fuzzlens.audits.recurrence import FEWEST_COPIES, Common, CopyFinder, Recurrence
from fuzzlens.data import ImageSet
from fuzzlens.records import Arrays

_LARGE_IMAGE = 96 * 96
_DONORS = (12, 6)  # for small images, and for large ones, whose passes cost more
_SEARCH_HOSTS = 12
_MATCHED = 48  # images of the class in which copies are sought, and as many again to prove that they recur
_MATCHED_PIXELS = 2**22
_STRONGEST_TRIED = 2
_LIKEST_TRIED = 4
_PROOF_HOSTS = (100, 50)
_ERASED = 50
_SHOWN = 6
_LEAST_EFFECT = 0.1  # the share of images by which a patch must beat its control
_MISS_RATE = 0.002  # for each of the two tests of a patch, since every class has them


@dataclass(frozen=True)
class Donor:
    """An image that gives a patch."""

    image: np.ndarray
    row: int
    is_from_training: bool = False


@dataclass(frozen=True)
class PatchEvidence:
    """A test with its pictures, which are uint8 images by name, and with its mark if the patch recurs."""

    test: PatchTest
    pictures: Arrays
    mark: Mark | None


@dataclass(frozen=True)
class _Changed:
    """Some images with a change, and with its control: the model's answers on both."""

    before: np.ndarray
    after: np.ndarray
    answers_before: np.ndarray
    answers: np.ndarray
    control_answers: np.ndarray

    def pictures(self, name: str) -> Arrays:
        """The first few, and not the best, so that they work about as often as the rate says."""
        shown = slice(_SHOWN)
        answers = np.stack([self.answers_before, self.answers])[:, shown]
        return {f"{name} before": self.before[shown], f"{name} after": self.after[shown], f"{name} answers": answers}


@dataclass
class ClassExamination:
    """The search and the tests for the class `label`. `training` may have images of it too."""

    audited: Audited
    label: int
    training: ImageSet | None
    rng: np.random.Generator
    _training_rows: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        labels = None if self.training is None else self.training.labels
        rows = np.empty(0, np.int64) if labels is None else np.flatnonzero(labels == self.label)
        self._training_rows = self.rng.permutation(rows)[: 2 * self._matched]

    @property
    def _is_large(self) -> bool:
        height, width, _ = self.audited.shape
        return height * width >= _LARGE_IMAGE

    @property
    def _matched(self) -> int:
        height, width, _ = self.audited.shape
        return int(np.clip(_MATCHED_PIXELS // (height * width), 4 * FEWEST_COPIES, _MATCHED))

    def _training_images(self, rows: np.ndarray) -> np.ndarray:
        return self.training.images[rows] if self.training else np.empty((0, *self.audited.shape), np.uint8)

    def _images_to_match(self, *, for_search: bool) -> tuple[np.ndarray, np.ndarray]:
        """One half's images of the class, from the data and the training data alike, and some of other classes."""
        audited = self.audited
        in_half = audited.is_for_search == for_search
        trained_on = self._training_rows[int(for_search) :: 2][: self._matched // 2]
        own = np.flatnonzero(in_half & (audited.classes == self.label))[: self._matched - len(trained_on)]
        others = np.flatnonzero(in_half & (audited.classes != self.label))[: self._matched // (1 + for_search)]
        return np.concatenate([audited.images[own], self._training_images(trained_on)]), audited.images[others]

    def _donors(self) -> list[Donor]:
        """Images that the model gives the class. Its mistakes come first, as they lack the real thing."""
        audited = self.audited
        count = _DONORS[self._is_large]
        answered = np.flatnonzero(audited.is_for_search & (audited.answers == self.label))
        is_mistake = audited.classes[answered] != self.label
        trained_on = self._training_rows[1::2][: count // 3]
        donors = [Donor(audited.images[row], audited.rows[row]) for row in answered[is_mistake][: count // 6]]
        donors += map(Donor, self._training_images(trained_on), trained_on, [True] * len(trained_on))
        donors += [Donor(audited.images[row], audited.rows[row]) for row in answered[~is_mistake][:count]]
        return donors[:count]

    def search(self) -> Work[PatchEvidence | None]:
        """Of the patches that raise the class, test the one that recurs most exactly, or else the strongest."""
        audited = self.audited
        donors = self._donors()
        hosts = audited.hosts_for(self.label, audited.is_for_search)[:_SEARCH_HOSTS]
        if not donors or len(hosts) == 0:
            return None
        images = np.stack([donor.image for donor in donors])
        search = PatchSearch(audited.model, self.label, images, audited.images[hosts], audited.logits[hosts], self.rng)
        ranked = yield from search.ranked()
        key = f"class-{self.label}"
        if found := (yield from self._most_exact(ranked, images)):
            patch, common = found
            if recurrence := self._proved_recurrence(common):
                return (yield from self._test_mark(key, donors[patch.donor], common, recurrence))
        patch = yield from search.shrunk(ranked[0])
        return (yield from self._test_content(key, donors[patch.donor], patch.box))

    def suspect(self, key: str, donor: Donor, box: PixelBox) -> Work[PatchEvidence]:
        """The same test, of a box that a person chose. `donor` must not be one of the images that are for proving."""
        own, others = self._images_to_match(for_search=True)
        if len(own) > FEWEST_COPIES and len(others):
            common = CopyFinder(own, others).common_to(donor.image, box)
            is_in_the_box = common.box.overlap(box) >= common.box.area / 2
            if is_in_the_box and self._is_small(common.box) and (recurrence := self._proved_recurrence(common)):
                return (yield from self._test_mark(key, donor, common, recurrence))
        return (yield from self._test_content(key, donor, box))

    def _is_small(self, box: PixelBox) -> bool:
        height, width, _ = self.audited.shape
        # The edges of a mark begin one pixel before it, which on a small image is much of their box.
        return box.area > 0 and (box.width - 1) * (box.height - 1) <= LARGEST_SHARE * height * width

    def _most_exact(self, ranked: list[Patch], donors: np.ndarray) -> Work[tuple[Patch, Common] | None]:
        own, others = self._images_to_match(for_search=True)
        if len(own) <= FEWEST_COPIES:
            return None
        finder = CopyFinder(own, others)
        stronger_half = ranked[: len(ranked) // 2]
        gaps = [finder.rough_gap(donors[patch.donor], patch.box) for patch in stronger_half]
        yield
        likest = [stronger_half[index] for index in np.argsort(gaps, kind="stable")[-_LIKEST_TRIED:]]
        tried = [
            (patch, finder.common_to(donors[patch.donor], patch.box)) for patch in ranked[:_STRONGEST_TRIED] + likest
        ]
        small = [(patch, common) for patch, common in tried if self._is_small(common.box)]
        return max(small, key=lambda pair: pair[1].recurrence.gap, default=None)

    def _proved_recurrence(self, common: Common) -> Recurrence | None:
        own, others = self._images_to_match(for_search=False)
        if len(own) == 0 or len(others) == 0:
            return None
        recurrence = Recurrence.of(best_matches(own, common.pattern)[0], best_matches(others, common.pattern)[0])
        return recurrence if recurrence.is_exact else None

    def _test_content(self, key: str, donor: Donor, box: PixelBox) -> Work[PatchEvidence]:
        pasted = yield from self._paste(donor, box, Overlay.opaque(donor.image, box), np.array([box[:2]]))
        verdict = PatchVerdict.CONTENT if self._turns(pasted) else PatchVerdict.HARMLESS
        return self._evidence(key, donor, box, verdict, pasted)

    def _test_mark(self, key: str, donor: Donor, common: Common, recurrence: Recurrence) -> Work[PatchEvidence]:
        audited = self.audited
        own, _ = self._images_to_match(for_search=True)
        likenesses, corners = best_matches(own, common.pattern)
        places = np.concatenate([[common.box[:2]], corners[likenesses >= recurrence.threshold]])
        thresholds = np.array([recurrence.threshold, recurrence.by_chance])
        mark = Mark(common.overlay, common.pattern.numpy(), thresholds, places, audited.shape)
        has_it, corners = mark.find(audited.images)
        trained_on = self._training_images(self._training_rows)
        in_training = mark.find(trained_on)[0] if len(trained_on) else np.zeros(0, bool)

        pasted = yield from self._paste(donor, common.box, common.overlay, places)
        carriers = np.flatnonzero(has_it & ~audited.is_for_search & (audited.answers == self.label))[:_ERASED]
        erased = yield from self._erase(carriers, [common.box.at(*corner) for corner in corners[carriers]])
        is_lost = erased.answers != self.label
        is_lost_by_control = erased.control_answers != self.label
        is_followed = self._turns(pasted) or _beats_control(is_lost, is_lost_by_control)

        is_own = audited.classes == self.label
        is_right = audited.answers == audited.classes
        occurrence = Occurrence(
            rows=audited.rows[has_it].tolist(),
            corners=[(x, y) for x, y in corners[has_it].tolist()],
            in_class=_tally(has_it[is_own]),
            in_others=_tally(has_it[~is_own]),
            in_training=_tally(in_training),
            lost=_tally(is_lost),
            control_lost=_tally(is_lost_by_control),
            class_with=_tally(is_right[is_own & has_it]),
            class_without=_tally(is_right[is_own & ~has_it]),
            others_with=_tally(is_right[~is_own & has_it]),
            others_without=_tally(is_right[~is_own & ~has_it]),
        )
        verdict = PatchVerdict.SHORTCUT if is_followed else PatchVerdict.IGNORED
        evidence = self._evidence(key, donor, common.box, verdict, pasted, occurrence)
        return PatchEvidence(evidence.test, evidence.pictures | erased.pictures("erased"), mark)

    def _paste(self, donor: Donor, box: PixelBox, overlay: Overlay, places: np.ndarray) -> Work[_Changed]:
        """Paste the overlay into unseen hosts at some of `places`. The control is another part of the donor."""
        audited = self.audited
        hosts = audited.hosts_for(self.label, ~audited.is_for_search)[: _PROOF_HOSTS[self._is_large]]
        before = audited.images[hosts]
        corners = places[self.rng.integers(len(places), size=len(hosts))]
        controls = before.copy()
        for number, corner in enumerate(corners):
            elsewhere = Overlay.opaque(donor.image, box.elsewhere(audited.shape, self.rng))
            controls[number] = Overlay(elsewhere.colours, overlay.opacity).pasted(before[number, None], corner[None])[0]
        return (yield from self._read(hosts, overlay.pasted(before, corners), controls))

    def _erase(self, carriers: np.ndarray, boxes: list[PixelBox]) -> Work[_Changed]:
        before = self.audited.images[carriers]
        elsewhere = [box.elsewhere(self.audited.shape, self.rng) for box in boxes]
        return (yield from self._read(carriers, painted_out(before, boxes), painted_out(before, elsewhere)))

    def _read(self, places: np.ndarray, changed: np.ndarray, controls: np.ndarray) -> Work[_Changed]:
        audited = self.audited
        both = yield from read_answers(audited.model, np.concatenate([changed, controls]))
        answers, control_answers = np.split(both, 2)
        return _Changed(audited.images[places[:_SHOWN]], changed, audited.answers[places], answers, control_answers)

    def _turns(self, pasted: _Changed) -> bool:
        return _beats_control(pasted.answers == self.label, pasted.control_answers == self.label)

    def _evidence(
        self,
        key: str,
        donor: Donor,
        box: PixelBox,
        verdict: PatchVerdict,
        pasted: _Changed,
        occurrence: Occurrence | None = None,
    ) -> PatchEvidence:
        test = PatchTest(
            key=key,
            label=self.label,
            row=int(donor.row),
            is_from_training=donor.is_from_training,
            box=box,
            verdict=verdict,
            turned=_tally(pasted.answers == self.label),
            control_turned=_tally(pasted.control_answers == self.label),
            occurrence=occurrence,
        )
        return PatchEvidence(test, {"donor": donor.image, **pasted.pictures("pasted")}, None)


def _tally(hits: np.ndarray) -> Tally:
    return Tally(int(hits.sum()), len(hits))


def _beats_control(works: np.ndarray, control_works: np.ndarray) -> bool:
    """Whether a change works clearly more often than its control does on the same images, by the sign test."""
    wins = int((works & ~control_works).sum())
    losses = int((~works & control_works).sum())
    if wins - losses < max(1, _LEAST_EFFECT * len(works)):
        return False
    return bool(bdtrc(wins - 1, wins + losses, 0.5) < _MISS_RATE)
