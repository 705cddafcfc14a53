"""The parts of an audit that need no model."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.spoilt_data import COPYING, near_copy
from fuzzlens.audits import groups, leaks
from fuzzlens.audits.boxes import PixelBox
from fuzzlens.audits.marks import Matcher, edges, painted_out
from fuzzlens.audits.reading import finished
from fuzzlens.audits.recurrence import CopyFinder
from fuzzlens.audits.suspects import find_suspects
from fuzzlens.data import load_data
from tests.helpers import noise_images

boxes = st.builds(PixelBox, *[st.integers(-3, 14)] * 2, *[st.integers(1, 16)] * 2)


@pytest.fixture(scope="module")
def cifar():
    return load_data("cifar10:test")


def mask_of(box):
    mask = np.zeros((40, 40), bool)
    mask[box.y + 3 : box.y + 3 + box.height, box.x + 3 : box.x + 3 + box.width] = True
    return mask


@given(boxes, boxes)
def test_boxes_overlap_as_their_pixels_do(one, other):
    assert one.overlap(other) == (mask_of(one) & mask_of(other)).sum()
    assert one.within((9, 12)).area == one.overlap(PixelBox(0, 0, 12, 9))


@given(boxes)
def test_painting_out_changes_only_the_box_and_ignores_what_was_in_it(box):
    box = box.within((12, 12))
    if box.area in (0, 144):
        return
    images = noise_images(1, (12, 12, 3)).repeat(2, axis=0)
    images[1, box.rows, box.columns] = 255
    first, second = painted_out(images, [box, box])
    assert (first == second).all()
    assert not (first != images[0]).any(2)[~mask_of(box)[3:15, 3:15]].any()


def test_the_best_match_is_the_one_that_trying_every_place_finds():
    images = noise_images(3, (14, 17, 3))
    steps = edges(images)
    pattern = steps[0, :, 4:9, 6:12]
    windows = steps.unfold(2, 5, 1).unfold(3, 6, 1).permute(0, 2, 3, 1, 4, 5).flatten(3)
    cosines = windows @ pattern.flatten() / windows.norm(dim=3) / pattern.norm()
    likenesses, corners = Matcher(images).best(pattern)
    assert likenesses == pytest.approx(cosines.amax((1, 2)).numpy(), abs=1e-4)
    assert corners[0].tolist() == [6, 4]


def test_a_translucent_moving_mark_is_lifted_off_its_images_and_real_content_is_not(cifar):
    rng = np.random.default_rng(0)
    own, others = cifar.images[cifar.labels == 2][:48], cifar.images[cifar.labels != 2][:24]
    opacity = 0.6 * (np.indices((6, 6)).sum(0) % 4 < 2)[..., None]
    marked = own.copy()
    corners = rng.integers(3, 23, (48, 2))
    for image, (x, y) in zip(marked, corners, strict=True):
        image[y : y + 6, x : x + 6] = (1 - opacity) * image[y : y + 6, x : x + 6] + opacity * (255, 0, 255)
    common = CopyFinder(marked[1:], others).common_to(marked[0], PixelBox(*corners[0] - 1, 10, 10))
    assert common.recurrence.is_exact
    assert common.box == (*(corners[0] - 1), 7, 7)
    assert np.abs(common.overlay.opacity[1:, 1:] / 255 - opacity).mean() < 0.12

    finder = CopyFinder(own[1:], others)
    places = [PixelBox(x, y, 10, 10) for x in (0, 11, 22) for y in (0, 11, 22)]
    assert not any(finder.common_to(own[0], box).recurrence.is_exact for box in places)


@pytest.mark.parametrize("family", ["mnist", "cifar10"])
def test_near_copies_are_found_and_other_images_are_left_alone(family):
    training, test = (
        load_data(f"{family}:{split}").images[:count] for split, count in (("train", 1500), ("test", 300))
    )
    rng = np.random.default_rng(0)
    copies = np.array([near_copy(training[row], COPYING[row % 4], rng) for row in range(40)])
    small = [finished(leaks.grey_copies(images)) for images in (np.concatenate([copies, test]), training)]
    pairs = finished(leaks.find_copies(*small))
    planted = [number for number, original in pairs if number == original]
    assert len(planted) >= 38
    assert len(pairs) - len(planted) <= 1


def test_blank_images_are_copies_of_nothing():
    blank = np.full((3, 32, 32, 3), 90, np.uint8)
    small = [
        finished(leaks.grey_copies(images))
        for images in (blank, np.concatenate([blank // 2, noise_images(9, (32, 32, 3))]))
    ]
    assert finished(leaks.find_copies(*small)) == []


def test_a_label_is_suspect_only_if_both_opinions_doubt_it():
    sure_of_0, sure_of_1 = [0.98, 0.01, 0.01], [0.01, 0.98, 0.01]
    of_model = np.array([sure_of_1, sure_of_1, sure_of_0, [0.1, 0.6, 0.3]])
    of_referee = np.array([sure_of_1, sure_of_0, sure_of_0, [0.1, 0.6, 0.3]])
    suspects = find_suspects(np.arange(4), np.zeros(4, int), of_model, of_referee)
    assert [tuple(vars(suspect).values()) for suspect in suspects] == [(0, 1, True), (3, 1, False)]


def groups_in(kinds, labels, is_wrong):
    return groups.find_groups(kinds, np.arange(len(labels)), labels, is_wrong, np.arange(len(labels)) % 2 == 0)


def test_shuffled_mistakes_seldom_give_a_group_and_a_dark_one_is_found(cifar):
    rng = np.random.default_rng(0)
    images, labels = cifar.images[:1000].copy(), cifar.labels[:1000]
    dark = rng.choice(1000, 40, replace=False)
    images[dark] //= 6
    kinds = groups.by_looks(groups.looks_of(images), None)
    is_wrong = rng.random(1000) < 0.15
    assert sum(bool(groups_in(kinds, labels, rng.permutation(is_wrong))) for _ in range(100)) <= 5

    is_wrong[dark] = rng.random(40) < 0.7
    (group,) = groups_in(kinds, labels, is_wrong)
    assert group.description.startswith("dark images")
    assert np.isin(dark, group.rows).sum() >= 28 >= 0.6 * len(group.rows)


def test_a_column_makes_a_group_unless_it_only_names_a_hard_class():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=1000)
    camera = rng.choice(["new", "old", ""], 1000).astype(object)
    columns = {"camera": camera, "kind": np.where(labels == 0, "hard", "easy").astype(object)}
    columns["age"] = rng.integers(20, 90, 1000).astype(str).astype(object)
    is_wrong = rng.random(1000) < np.where(labels == 0, 0.5, 0.05)
    assert groups_in(groups.by_columns(columns), labels, is_wrong) == []
    for is_weak, words in ((camera == "old", "camera is old"), (columns["age"].astype(int) > 80, "age is at least 8")):
        (group,) = groups_in(groups.by_columns(columns), labels, is_wrong | (is_weak & (rng.random(1000) < 0.4)))
        assert words in group.description


def test_with_one_class_a_groups_test_is_fishers():
    is_wrong, members = np.random.default_rng(1).random((2, 80)) < 0.3
    table = [[np.sum((members == a) & (is_wrong == b)) for b in (True, False)] for a in (True, False)]
    half = groups._Half(np.ones(80, bool), np.zeros(80, int), is_wrong)
    expected = scipy.stats.fisher_exact(table, "greater").pvalue
    assert half.p_value(groups.Candidate("", members)) == pytest.approx(expected)
